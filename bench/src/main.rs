//! Times rowcall and its peers in turn, checks every result, and prints medians and ratios.
//!
//! Each measurement is a process of its own, so that its memory is its own: this binary runs itself
//! as `rowcall-bench --one NAME ARGUMENTS…`.

mod cases;
mod cluster;
mod graphile;
mod harness;
mod measure;
mod rows;
mod spring;
mod survey;

use anyhow::{Result, bail};

#[tokio::main]
async fn main() -> Result<()> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    match &arguments.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        ["--one", name, url, rest @ ..] => {
            let figures = one(name, url, rest).await?;
            println!("{}", figures.iter().map(f64::to_string).collect::<Vec<_>>().join(" "));
            // Tearing down is no part of any measurement.
            std::process::exit(0)
        }
        filters => cases::run(filters).await,
    }
}

async fn one(name: &str, url: &str, arguments: &[&str]) -> Result<Vec<f64>> {
    match (name, arguments) {
        ("no-op", [count]) => cluster::no_op(url, count.parse()?).await,
        ("latency", []) => cluster::latency(url).await,
        ("steps", [count, runs]) => cluster::steps(url, count.parse()?, runs.parse()?).await,
        ("many-nodes", [slots]) => cluster::many_nodes(url, slots.parse()?).await,
        ("slow-node", []) => cluster::slow_node(url).await,
        ("graphile-no-op", [count, queue]) => {
            graphile::no_op(url, count.parse()?, queue.parse()?).await
        }
        ("graphile-latency", []) => graphile::latency(url).await,
        ("spring-load", [file, chunk]) => {
            spring::load(url, file, chunk.parse()?).await.map(|()| Vec::new())
        }
        ("spring-export", [file]) => spring::export(url, file).await.map(|()| Vec::new()),
        _ => bail!("there is no measurement {name} {arguments:?}"),
    }
}
