//! What `gpu-mlp` does without files, in a program that is quick to build.

use std::process::ExitCode;

use gpu_examples::cli::{Target, exit_code};

#[tokio::main]
async fn main() -> ExitCode {
    exit_code(
        gpu_examples::resident::run(Target::from_args(
            "Runs a small MLP as a resident kernel, and checks the result.",
        ))
        .await,
    )
}
