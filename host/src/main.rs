//! The `evq` command.

fn main() -> std::process::ExitCode {
    evq::run_cli()
}
