//! Faked installations, each in a folder that hides what this machine really has.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use std::process::Command;

use tempfile::TempDir;

use crate::run::{Expect, cutensor};

/// How the faked libcuda behaves. It has one card, which cannot be opened.
#[derive(Clone, Copy)]
pub struct Driver {
    pub folder: &'static str,
    pub version: u32,
    pub version_status: u32,
    pub init_status: u32,
    pub card: u32,
}

impl Driver {
    pub const SOUND: Self =
        Self { folder: "lib", version: 13000, version_status: 0, init_status: 0, card: 86 };
    pub const WITHOUT_GPU: Self = Self { init_status: 100, ..Self::SOUND };
}

pub struct Installation {
    root: TempDir,
    driver_folder: &'static str,
}

impl Installation {
    pub fn with(driver: Driver) -> Self {
        let Driver { folder, version, version_status, init_status, card } = driver;
        let installation = Self { root: TempDir::new().unwrap(), driver_folder: folder };
        let flags = format!(
            "-DDRIVER={version} -DVERSION_STATUS={version_status} -DINIT_STATUS={init_status} -DCARD={card}"
        );
        let library = installation.library(&format!("{folder}/libcuda.so.1"), &flags);
        fs::copy(&library, library.with_extension("")).unwrap();
        installation
    }

    pub fn library(&self, name: &str, flags: &str) -> PathBuf {
        let path = self.place(name);
        let source = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/command/doctor/fake.c");
        let mut compiler =
            Command::new(std::env::var_os("CUTENSOR_TEST_CC").unwrap_or("cc".into()));
        compiler.args(["-shared", "-fPIC", source, "-o"]).arg(&path).args(flags.split(' '));
        compiler.current_dir(&self.root).exits(0);
        path
    }

    /// Puts an nvcc on the `PATH`. `compile` is what it does, in the shell, for anything but a query.
    pub fn nvcc(&self, release: &str, targets: &str, compile: &str) -> PathBuf {
        let script = format!(
            "#!/bin/sh\ncase $1 in\n\
             --version) echo 'Cuda compilation tools, release {release}, V{release}.0' ;;\n\
             --list-gpu-code) printf 'sm_%s\\n' {targets} ;;\n\
             *) {compile} ;;\nesac\n"
        );
        // Written by a child, as a file that this process has open may be busy for a sibling test.
        let path = self.place("bin/nvcc");
        Command::new("sh").args(["-c", r#"printf %s "$1" > "$0""#]).arg(&path).arg(script).exits(0);
        fs::set_permissions(&path, fs::Permissions::from_mode(0o755)).unwrap();
        path
    }

    pub fn doctor(&self) -> Command {
        let mut command = cutensor("doctor");
        let folders = [("PATH", "bin"), ("HOME", "home"), ("LD_LIBRARY_PATH", self.driver_folder)];
        command
            .env_clear()
            .envs(folders.map(|(name, folder)| (name, self.root.path().join(folder))));
        command
    }

    fn place(&self, name: &str) -> PathBuf {
        let path = self.root.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        path
    }
}
