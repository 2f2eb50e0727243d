//! A directory and a database in which to run `rowcall` processes.

use std::fs::{self, File};
use std::io::Write;
use std::net::TcpStream;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::Mutex;
use std::sync::atomic::{AtomicU32, Ordering};

use rowcall::{Database, Sql, StepResult};
use rowcall_conformance::{Scratch, until};
pub use rustix::process::Signal;
use rustix::process::{Pid, kill_process};
use serde_json::Value as Json;

/// The options of a node that a test will kill or freeze. The others are slow to be removed, so
/// that a loaded machine evicts none of them.
pub const MORTAL: &str = "--unreachable-after 1500ms --remove-after 4s";

/// A step that adds a line to the file `calls`, and then waits for as long as `hold` exists.
pub const HELD_COMMAND: &str = r#"command = ["sh", "-c", "echo $ROWCALL_PARTITION >> calls; while [ -e hold ]; do sleep 0.05; done"]"#;

pub struct Site<'a> {
    pub scratch: &'a Scratch,
    database: tokio::sync::OnceCell<Database>,
}

impl<'a> Site<'a> {
    pub fn new(scratch: &'a Scratch) -> Self {
        Self { scratch, database: Default::default() }
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.scratch.directory().join(name)
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), content).unwrap();
    }

    /// A file that does not exist reads as empty.
    pub fn read(&self, name: &str) -> String {
        read(&self.path(name))
    }

    pub fn remove(&self, name: &str) {
        fs::remove_file(self.path(name)).unwrap();
    }

    /// Writes `job.toml`: a job named `job` with these top-level keys and one step named `work`.
    pub fn one_step_job(&self, head: &str, step: &str) {
        self.write(
            "job.toml",
            format!("name = \"job\"\n{head}\n[[step]]\nname = \"work\"\n{step}\n"),
        );
    }

    /// `rowcall` with these arguments, split as a shell would, and none of the user's settings.
    pub fn command(&self, arguments: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_rowcall"));
        for (name, _) in std::env::vars().filter(|(name, _)| name.starts_with("ROWCALL_")) {
            command.env_remove(name);
        }
        command.args(shlex::split(arguments).unwrap()).current_dir(self.scratch.directory());
        command.env_remove("CLICOLOR_FORCE").stdin(Stdio::null()).envs([
            ("DATABASE_URL", self.scratch.url()),
            ("ROWCALL_HEARTBEAT", "250ms"),
            ("ROWCALL_UNREACHABLE_AFTER", "60s"),
            ("ROWCALL_REMOVE_AFTER", "120s"),
        ]);
        command
    }

    pub fn spawn(&self, arguments: &str) -> Process {
        self.start(&mut self.command(arguments))
    }

    pub fn start(&self, command: &mut Command) -> Process {
        static STARTED: AtomicU32 = AtomicU32::new(0);
        let number = STARTED.fetch_add(1, Ordering::Relaxed);
        let [stdout, stderr] = ["out", "err"].map(|end| self.path(&format!(".{number}.{end}")));
        command.stdout(File::create(&stdout).unwrap()).stderr(File::create(&stderr).unwrap());
        let call = format!("rowcall {:?}", command.get_args().collect::<Vec<_>>());
        Process { child: Mutex::new(command.spawn().unwrap()), call, stdout, stderr }
    }

    /// Runs `rowcall` to its end.
    pub async fn rowcall(&self, arguments: &str) -> Ended {
        self.spawn(arguments).ended().await
    }

    /// What a command prints with `--json`.
    pub async fn json(&self, arguments: &str) -> Json {
        self.rowcall(&format!("{arguments} --json")).await.exits(0).json()
    }

    /// Starts a worker, and waits until it has joined.
    pub async fn worker(&self, arguments: &str) -> Process {
        let worker = self.spawn(&format!("worker {arguments}"));
        worker.logs("node joined").await;
        worker
    }

    /// Waits until what a command prints holds the text.
    pub async fn until_shown(&self, arguments: &str, text: &str) -> Ended {
        let last = Mutex::new(None);
        let shown = until(text, || async {
            let ended = self.rowcall(arguments).await;
            Ok(last.lock().unwrap().insert(ended).stdout.contains(text))
        });
        let (shown, last) = (shown.await, last.into_inner().unwrap().unwrap());
        assert!(shown.is_ok(), "never showed {text:?}: {last}");
        last
    }

    /// Waits until [`HELD_COMMAND`] has been called this often.
    pub async fn until_calls(&self, calls: usize) -> StepResult<()> {
        until("the command to be called", || async { Ok(self.calls() >= calls) }).await
    }

    pub fn calls(&self) -> usize {
        self.read("calls").lines().count()
    }

    pub async fn database(&self) -> StepResult<&Database> {
        self.database.get_or_try_init(|| self.scratch.connect()).await
    }

    pub async fn execute(&self, sql: &str) -> StepResult<()> {
        self.database().await?.dialect().acquire().await?.execute(&Sql::new(sql)).await?;
        Ok(())
    }

    /// The one number that a query returns.
    pub async fn number(&self, sql: &str) -> StepResult<i64> {
        let mut session = self.database().await?.dialect().acquire().await?;
        Ok(session.query(&Sql::new(sql)).await?.scalar()?)
    }

    /// Waits until a query returns a number above zero.
    pub async fn until_any(&self, sql: &str) -> StepResult<()> {
        until(sql, || async { Ok(self.number(sql).await? > 0) }).await
    }
}

fn read(path: &Path) -> String {
    String::from_utf8_lossy_owned(fs::read(path).unwrap_or_default())
}

/// A running `rowcall`. Dropping it is `kill -9`.
pub struct Process {
    child: Mutex<Child>,
    call: String,
    stdout: PathBuf,
    stderr: PathBuf,
}

impl Process {
    pub fn pid(&self) -> Pid {
        Pid::from_child(&self.child.lock().unwrap())
    }

    pub fn signal(&self, signal: Signal) {
        kill_process(self.pid(), signal).unwrap();
    }

    /// SIGSTOP. It returns once the process has stopped, which on a busy machine takes a while.
    pub async fn freeze(&self) -> StepResult<()> {
        use rustix::process::{WaitId, WaitIdOptions, waitid};
        self.signal(Signal::STOP);
        let options = WaitIdOptions::STOPPED | WaitIdOptions::NOHANG | WaitIdOptions::NOWAIT;
        until("the process has stopped", || async {
            Ok(waitid(WaitId::Pid(self.pid()), options)?.is_some())
        })
        .await
    }

    pub fn stdout(&self) -> String {
        read(&self.stdout)
    }

    pub fn stderr(&self) -> String {
        read(&self.stderr)
    }

    /// Waits until standard error holds the text, and returns the rest of that line.
    pub async fn logs(&self, text: &str) -> String {
        let said =
            until(text, || async { Ok(self.status().is_some() || self.stderr().contains(text)) });
        let (_, log) = (said.await, self.stderr());
        let (_, rest) = log.split_once(text).unwrap_or_else(|| panic!("no {text:?} in:\n{log}"));
        rest.lines().next().unwrap_or_default().to_owned()
    }

    pub fn status(&self) -> Option<ExitStatus> {
        self.child.lock().unwrap().try_wait().unwrap()
    }

    pub async fn ended(&self) -> Ended {
        let waited = until("the process to end", || async { Ok(self.status().is_some()) }).await;
        let code = self.status().and_then(|status| status.code());
        let ended =
            Ended { call: self.call.clone(), code, stdout: self.stdout(), stderr: self.stderr() };
        assert!(waited.is_ok(), "it did not end: {ended}");
        ended
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("--- the log of {}\n{}", self.call, self.stderr());
        }
        let child = self.child.get_mut().unwrap();
        drop((child.kill(), child.wait()));
    }
}

pub struct Ended {
    call: String,
    /// `None` if a signal killed it.
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Ended {
    #[track_caller]
    pub fn exits(self, code: i32) -> Self {
        assert_eq!(self.code, Some(code), "{self}");
        self
    }

    /// Standard output holds the text, however far apart its columns are.
    #[track_caller]
    pub fn prints(self, text: &str) -> Self {
        let words = self.stdout.split_whitespace().collect::<Vec<_>>().join(" ");
        assert!(words.contains(text), "no {text:?} in the output of {self}");
        self
    }

    /// Standard error holds the text.
    #[track_caller]
    pub fn says(self, text: &str) -> Self {
        assert!(self.stderr.contains(text), "no {text:?} in the log of {self}");
        self
    }

    /// Neither stream holds the text.
    #[track_caller]
    pub fn never_shows(self, text: &str) -> Self {
        assert!(!self.stdout.contains(text) && !self.stderr.contains(text), "{text:?} in {self}");
        self
    }

    #[track_caller]
    pub fn json(&self) -> Json {
        serde_json::from_str(&self.stdout).unwrap_or_else(|error| panic!("{error}: {self}"))
    }
}

impl std::fmt::Display for Ended {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let Self { call, code, stdout, stderr } = self;
        write!(f, "{call}, exit code {code:?}\n--- output\n{stdout}--- log\n{stderr}")
    }
}

/// The whole response to a GET.
pub fn get(address: &str, path: &str) -> StepResult<String> {
    let mut connection = TcpStream::connect(address)?;
    write!(connection, "GET {path} HTTP/1.1\r\nHost: {address}\r\nConnection: close\r\n\r\n")?;
    Ok(std::io::read_to_string(connection)?)
}
