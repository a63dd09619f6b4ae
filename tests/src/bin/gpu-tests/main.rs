//! Every test that needs a device, on the simulator and on the GPU. Without a GPU, those for it are
//! reported as ignored. Arguments are those of `cargo test`: `gpu-tests cuda::` runs only the GPU's.

mod activations;
mod arrays;
mod attention;
mod batching;
mod buffers;
mod captures;
mod cli;
mod collections;
mod combinators;
mod copies;
mod drops;
mod everyday;
mod exchange;
mod experts;
mod extension;
mod faults;
mod files;
mod gate;
mod gemm;
mod growth;
mod halos;
mod hangs;
mod harness;
mod hub;
mod idioms;
mod instances;
mod issued;
mod kept;
mod lanes;
mod libraries;
mod llama;
mod manual;
mod mlp;
mod network;
mod ops;
mod owners;
mod pairs;
mod panics;
mod pipes;
mod plain;
mod process;
mod products;
mod programs;
mod queue;
mod races;
mod registers;
mod relay;
mod replies;
mod resident;
mod scaled;
mod serving;
mod shapes;
mod spawn;
mod streams;
mod sync;
mod tiles;
mod timelines;
mod vector;
mod wakes;
mod workspaces;

fn main() -> std::process::ExitCode {
    let modules = [
        activations::tests(),
        arrays::tests(),
        attention::tests(),
        batching::tests(),
        buffers::tests(),
        captures::tests(),
        cli::tests(),
        collections::tests(),
        combinators::tests(),
        copies::tests(),
        drops::tests(),
        everyday::tests(),
        exchange::tests(),
        experts::tests(),
        extension::tests(),
        faults::tests(),
        files::tests(),
        gemm::tests(),
        scaled::tests(),
        serving::tests(),
        growth::tests(),
        workspaces::tests(),
        halos::tests(),
        hangs::tests(),
        hub::tests(),
        idioms::tests(),
        instances::tests(),
        issued::tests(),
        kept::tests(),
        lanes::tests(),
        libraries::tests(),
        llama::batching::tests(),
        llama::files::tests(),
        llama::generation::tests(),
        llama::logits::tests(),
        llama::sampling::tests(),
        manual::tests(),
        mlp::tests(),
        network::tests(),
        ops::tests(),
        owners::tests(),
        pairs::tests(),
        panics::tests(),
        pipes::tests(),
        plain::tests(),
        process::tests(),
        products::tests(),
        queue::tests(),
        races::tests(),
        registers::tests(),
        relay::tests(),
        replies::tests(),
        resident::tests(),
        shapes::tests(),
        spawn::tests(),
        streams::tests(),
        sync::tests(),
        tiles::tests(),
        timelines::tests(),
        vector::tests(),
        wakes::tests(),
    ];
    harness::run(modules.into_iter().flatten().collect())
}
