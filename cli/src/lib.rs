//! The `rowcall` command: job files, and a thin client of the library.

mod commands;
mod exit;
pub mod jobfile;
mod options;
mod signals;
mod terminal;
mod view;

use std::process::ExitCode;
use std::time::Duration;

use anyhow::Result;
use clap::Parser;
use console::style;

use commands::Command;
use exit::Exit;
use options::Options;
use signals::Signals;
use terminal::logs::{self, LogFormat};
use terminal::{print_aside, text};

/// Batch jobs across many machines, with nothing but your SQL database
#[derive(Parser)]
#[command(name = "rowcall", version)]
#[command(
    after_help = "Exit codes: 0 completed, 1 failed or refused, 2 wrong call or invalid job \
                        file, 3 stopped or drained"
)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    options: Options,
}

/// Runs the command line of this process.
pub fn main() -> ExitCode {
    let exit = match Cli::try_parse() {
        Ok(cli) => run(cli),
        Err(help) if !help.use_stderr() => help.exit(),
        Err(error) => {
            // It quotes the arguments, and one of them may be a URL in the wrong place.
            print_aside(&text::lines(&error.to_string(), ""));
            Exit::WrongCall
        }
    };
    ExitCode::from(exit as u8)
}

fn run(Cli { command, options }: Cli) -> Exit {
    let has_bars = !matches!(command, Command::Worker(_)) && view::progress::has_bars(&options);
    logs::install(options.log_format, options.log_level, has_bars);
    until_second_signal(command, &options).unwrap_or_else(|error| {
        let message = rowcall::describe(&error);
        match options.log_format {
            LogFormat::Json => tracing::error!("{message}"),
            LogFormat::Text => {
                let label = style("error:").for_stderr().red().bold();
                print_aside(&format!("{label} {}", text::lines(&message, "  ")));
            }
        }
        Exit::of_error(&error)
    })
}

fn until_second_signal(command: Command, options: &Options) -> Result<Exit> {
    let (runtime, signals) = (tokio::runtime::Runtime::new()?, Signals::default());
    let exit = runtime.block_on(signals.second.run_until_cancelled(command.run(options, &signals)));
    // Dropping the tasks kills the programs that they started.
    runtime.shutdown_timeout(Duration::from_millis(500));
    exit.unwrap_or_else(|| {
        tracing::warn!("exiting at once: others take the work over when this node is removed");
        Ok(Exit::Stopped)
    })
}
