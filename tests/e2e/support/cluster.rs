//! A PostgreSQL server of one's own. The benchmark compiles this file too.

use std::path::PathBuf;
use std::process::Command;

pub struct Cluster {
    folder: tempfile::TempDir,
    /// With the password, and no query.
    pub url: String,
}

impl Cluster {
    pub fn start() -> Self {
        let mut cluster = Cluster { folder: tempfile::tempdir().unwrap(), url: String::new() };
        cluster.url = cluster.control("start");
        cluster
    }

    /// Runs an action of `tests/scratch-postgres`.
    pub fn control(&self, action: &str) -> String {
        let done = self.script(action).output().unwrap();
        assert!(done.status.success(), "{}", String::from_utf8_lossy(&done.stderr));
        String::from_utf8(done.stdout).unwrap().trim().into()
    }

    fn script(&self, action: &str) -> Command {
        let mut script =
            Command::new(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/scratch-postgres"));
        script.arg(action).arg(self.folder.path());
        script
    }

    pub fn certificate(&self) -> PathBuf {
        self.folder.path().join("server.crt")
    }

    #[track_caller]
    pub fn sql(&self, sql: &str) -> String {
        let done = Command::new("psql").args(["-XAtq", &self.url, "-c", sql]).output().unwrap();
        assert!(done.status.success(), "{}", String::from_utf8_lossy(&done.stderr));
        String::from_utf8(done.stdout).unwrap().trim().into()
    }
}

impl Drop for Cluster {
    fn drop(&mut self) {
        let _ = self.script("stop").output();
    }
}
