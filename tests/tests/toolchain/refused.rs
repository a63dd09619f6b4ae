//! Programs that must not compile, each beside a twin that does.

use crate::scratch::Scratch;

/// `source` builds with `good` in place of its `HERE`, and with each of `bad` fails with those words.
#[track_caller]
fn refuses(source: &str, good: &str, bad: &[(&str, &str)]) {
    let scratch = Scratch::with(&source.replace("HERE", good));
    let outcome = scratch.cargo(&["build", "--lib"]);
    assert!(outcome.succeeded, "the twin should have compiled:\n{}", outcome.text);
    for (bad, words) in bad {
        scratch.set_kernels(&source.replace("HERE", bad));
        scratch.cargo(&["build", "--lib"]).fails_with(words);
    }
}

#[test]
fn a_borrowed_input_in_a_spawned_task() {
    refuses(
        "#[kernel]
        pub fn example(_: &[f32], _: DisjointSlice<f32>) {}

        #[cfg(not(target_arch = \"nvptx64\"))]
        async fn launch(device: gpu_host::Device, [x, mut y]: [gpu_host::Buffer<f32>; 2]) {
            let grid = gpu_host::LaunchConfig::for_num_elems(1);
            HERE;
        }",
        "device.launch(example(), grid, (&x, &mut y)).await;
        tokio::spawn(device.launch(example(), grid, (gpu_host::value(x).arc(), y)).into_future())",
        &[
            (
                "tokio::spawn(device.launch(example(), grid, (&x, y)).into_future())",
                "`x` does not live long enough",
            ),
            (
                "tokio::spawn(device.launch(example(), grid, (x, &mut y)).into_future())",
                "`y` does not live long enough",
            ),
            (
                "device.launch(example(), grid, (&x, gpu_host::value(y).arc()))",
                "cannot be passed where a kernel takes",
            ),
            (
                "let write = device.launch(example(), grid, (&x, &mut y)); gpu_host::zip!(y.to_host_vec(), write)",
                "also borrowed as mutable",
            ),
        ],
    );
}

#[test]
fn a_launch_that_does_not_match() {
    refuses(
        "#[kernel]
        pub fn example(_: Matrix<f32>, _: Output<f32>, _: u32) -> impl Roles { Warp::role(|_| (async {},)) }

        #[cfg(not(target_arch = \"nvptx64\"))]
        fn launch(device: gpu_host::Device, [mut x, mut y]: [gpu_host::Buffer<f32>; 2], half: gpu_host::Buffer<f16>) {
            device.launch(example(), 1, HERE);
        }",
        "(&x, &mut y, 7)",
        &[
            ("(&half, &mut y, 7)", "cannot be passed where a kernel takes"),
            ("(&x, &y, 7)", "cannot be passed where a kernel takes"),
            ("(&x, &mut y, 7.0)", "cannot be passed where a kernel takes"),
            ("(&x, &mut y)", "an input for each of the kernel's parameters"),
            ("(&y, &mut y, 7)", "also borrowed as immutable"),
        ],
    );
}

#[test]
fn too_much_shared_memory() {
    refuses(
        "#[kernel]
        pub fn example(#[shared] _: Pipe<Tile<f32, 128, 64>, HERE, Warp, Warp>) -> impl Roles {
            Warp::role(|_| (async {},))
        }",
        "7",
        &[("8", "more than the 227 KiB of shared memory")],
    );
}

#[test]
fn budgets_of_registers_that_do_not_add_up() {
    refuses(
        "#[kernel(warp_registers = 40)]
        pub fn example() -> impl Roles {
            (Warp::role(|_| (async {},)), Warpgroup::roles([0, 1], |_, _| (async {},)).registers::<HERE>())
        }",
        "232",
        &[("240", "add up to more than the block has"), ("100", "a multiple of 8 from 24 to 256")],
    );
}

/// A kernel whose one task runs `body`.
fn in_task(body: &str) -> String {
    format!(
        "use core::cell::Cell;
        use core::sync::atomic::{{AtomicU32, Ordering::Relaxed}};
        #[kernel]
        pub fn example(out: Atomics<u32>) -> impl Roles {{ Warp::role(move |warp| (async move {{ {body} }},)) }}"
    )
}

#[test]
fn awaiting_in_a_lanes_code() {
    refuses(
        &in_task("warp.lanes().map(HERE);"),
        "|lane| lane",
        &[
            ("|lane| { yield_now().await; lane }", "only allowed inside `async`"),
            ("|lane| async { yield_now().await }", "Copy"),
            ("|lane| warp.sum(warp.splat(lane))", "cannot be used in a lane's code"),
        ],
    );
}

#[test]
fn leaking_a_lanes_value() {
    const WORDS: &str = "cannot be used in a lane's code";
    refuses(
        &in_task(
            "static FIXED: u32 = 1;
            let (cell, atomic, mut local) = (Cell::new(0), AtomicU32::new(0), 0);
            HERE;",
        ),
        "out.store(warp, 0, warp.sum(warp.lanes().map(|lane| lane + local + FIXED)))",
        &[
            ("warp.lanes().map(|lane| cell.set(lane))", WORDS),
            ("warp.lanes().map(|lane| atomic.store(lane, Relaxed))", WORDS),
            ("warp.splat(&atomic)", WORDS),
            ("warp.lanes().map(|lane| local = lane)", "cannot assign"),
            (
                "static LEAK: AtomicU32 = AtomicU32::new(0);
                warp.lanes().map(|lane| LEAK.store(lane, Relaxed));
                out.store(warp, 0, LEAK.load(Relaxed))",
                "LEAK",
            ),
        ],
    );
}

#[test]
fn branching_a_task_on_a_lanes_value() {
    refuses(
        &in_task("let odd = warp.lanes().map(|lane| lane % 2 == 1); if HERE { out.store(warp, 0, 1) }"),
        "warp.any(odd)",
        &[
            ("odd", "expected `bool`, found `Lanes<bool>`"),
            ("odd.0", "private"),
            ("thread::thread_idx_x() == 1", "has roles, and asks for a thread's index"),
        ],
    );
}

#[test]
fn sending_what_belongs_to_a_warp_to_another() {
    const WORDS: &str = "cannot be sent to a kernel or to another warp";
    refuses(
        "#[derive(Message)] struct Parcel(HERE);
        impl Job for Parcel { type Output = (); }",
        "u32",
        &[("&'static u32", WORDS), ("Lanes<u32>", WORDS), ("Warp", WORDS), ("core::task::Waker", WORDS)],
    );
    refuses(
        "#[kernel] pub fn example(number: u32) -> impl Roles {
            let borrowed = &number;
            Warp::role(move |_| (async move { assert!(HERE > 0) },))
        }",
        "number",
        &[("*borrowed", "does not live long enough")],
    );
}

#[test]
fn using_a_stage_after_giving_it_up() {
    refuses(
        "#[task]
        async fn read(group: Warpgroup, mut pipe: Receiver<Tile<bf16, 64, 64>, Warpgroup>) -> Option<()> {
            let (stage, mut sum) = (pipe.recv().await?, Accumulator::<bf16, 64, Stage<Tile<bf16, 64, 64>>>::new(group));
            let view = stage.view();
            HERE;
            RegisterTile::load(group, view);
            Some(())
        }",
        "()",
        &[
            ("drop(stage)", "cannot move out of `stage` because it is borrowed"),
            ("sum.mma(stage, |s| (s.view(), s.view())).await", "cannot move out of `stage` because it is borrowed"),
        ],
    );
}

#[test]
fn two_writers_to_one_tile() {
    refuses(
        "#[task]
        async fn write(group: Warpgroup, tile: OutputTile<f32, 64>, other: OutputTile<f32, 64>, mut staging: Staging) {
            tile.store(&mut staging, RegisterTile::zeros(group)).await;
            HERE.store(&mut staging, RegisterTile::zeros(group)).await;
        }",
        "other",
        &[("tile", "use of moved value: `tile`")],
    );
    refuses(
        "#[kernel] pub fn example(y: Output<f32>) -> impl Roles {
            let (_, [upper, lower]) = y.deal::<Warp, 64, 2>();
            (
                Warp::role(move |warp| (async move { warp.take(upper); },)),
                Warp::role(move |warp| (async move { warp.take(HERE); },)),
            )
        }",
        "lower",
        &[("upper", "use of moved value: `upper`")],
    );
}

#[test]
fn an_oversized_task() {
    refuses(
        &in_task(
            "let kept = [7u8; HERE]; yield_now().await; out.store(warp, 0, kept[out.len() as usize].into())",
        ),
        "4000",
        &[("50_000", "the tasks of one role take 500")],
    );
}

#[test]
fn a_promise_of_safety_without_unsafe() {
    refuses(
        "#[derive(Clone, Copy, Message)] #[message(whole)] pub struct Kept(Slice<u32>);
        pub struct Leak(core::cell::Cell<u32>);
        #[kernel] pub fn example() {}
        HERE",
        "unsafe impl Plain for Kept {} #[cfg(target_arch = \"nvptx64\")] unsafe impl LaneSafe for Leak {}",
        &[
            ("impl Plain for Kept {}", "requires an `unsafe impl`"),
            ("impl LaneSafe for Leak {}", "requires an `unsafe impl`"),
            ("#[cfg(target_arch = \"nvptx64\")] impl LaneSafe for Leak {}", "requires an `unsafe impl`"),
            ("#[derive(Clone, Copy, Plain)] struct Answer(Option<Slice<u32>>);", "Plain` is not satisfied"),
        ],
    );
}

#[test]
fn forging_what_lies_in_shared_memory() {
    refuses(
        "fn forge<S: Shared, C: Contents, M: Message>(message: M) { HERE; }",
        "()",
        &[
            ("S::at(S::SIZE)", "mismatched types"),
            ("C::at(C::SIZE)", "mismatched types"),
            ("message.arrive(true)", "is unsafe"),
        ],
    );
}

#[test]
fn copying_a_value_that_has_a_destructor() {
    refuses(
        "#[derive(Message)] pub struct Ticket(u32);
        impl Drop for Ticket { fn drop(&mut self) {} }
        #[kernel]
        pub fn example(HERE) -> impl Roles { Warp::role(|_| (async {},)) }",
        "#[shared] _: Pipe<Value<Ticket>, 1, Warp, Warp, 1>",
        &[
            ("#[shared] _: Pipe<Value<Ticket>, 1, Warp, Warp, 2>", "can have only one receiver"),
            ("#[requests] _: Share<Requests<Ticket, ()>>", "or have a destructor"),
        ],
    );
}

#[test]
fn a_threads_index_out_of_line() {
    refuses(
        &(in_task("if own() >= 16 { out.store(warp, 0, 1) }") + "#[inline(never)] fn own() -> u32 { HERE }"),
        "core::hint::black_box(7)",
        &[("thread::thread_idx_x()", "has roles, and asks for a thread's index")],
    );
}

/// `Differs` and `DIFFERS` are one thing in the host's build, and another in the GPU's.
const BY_BUILD: &str = "
    #[cfg(debug_assertions)] type Differs<Host, Gpu> = <(Host, Gpu) as Pick>::First;
    #[cfg(not(debug_assertions))] type Differs<Host, Gpu> = <(Host, Gpu) as Pick>::Second;
    pub trait Pick { type First; type Second; }
    impl<A, B> Pick for (A, B) { type First = A; type Second = B; }
    const DIFFERS: usize = if cfg!(debug_assertions) { 1 } else { 2 };

    #[derive(Clone, Copy, Plain)] pub struct Longer { value: u32, #[cfg(debug_assertions)] verbosity: u32 }
    #[derive(Clone, Copy, Plain)]
    pub struct Swapped { #[cfg(debug_assertions)] a: u32, b: u32, #[cfg(not(debug_assertions))] a: u32 }
";

#[test]
fn arguments_that_differ_by_build() {
    const WORDS: &str = "the argument `x` of the kernel `example` is not the same";
    refuses(
        &format!(
            "{BY_BUILD} #[kernel] pub fn example(_: u32, HERE) -> impl Roles {{ Warp::role(|_| (async {{}},)) }}"
        ),
        "x: Differs<Slice<u8>, Slice<u8>>",
        &[
            ("x: Longer", WORDS),
            ("x: Swapped", WORDS),
            ("x: Differs<Slice<u8>, Slice<u64>>", WORDS),
            ("x: Differs<Matrix<f32>, Output<f32>>", WORDS),
            ("x: List<Longer>", WORDS),
            ("#[requests] x: Share<Requests<u32, Longer>>", WORDS),
        ],
    );
    refuses(
        &format!("{BY_BUILD} #[kernel] pub fn example(x: &[HERE]) {{}}"),
        "u8",
        &[("Differs<u8, u64>", WORDS)],
    );
}

#[test]
fn resources_that_differ_by_build() {
    let kernel = |shared: &str, roles: &str| {
        format!(
            "#[kernel] pub fn example(#[shared] _: [BlockAtomics<u32, 4096>; {shared}]) -> impl Roles {{
                Warp::roles([0; {roles}], |_, _| (async {{}},))
            }}"
        )
    };
    refuses(
        &format!("{BY_BUILD} HERE"),
        &kernel("1", "1"),
        &[
            (
                &kernel("DIFFERS", "1"),
                "has 17408 bytes of shared memory in the host's build, and 33792 in the GPU's",
            ),
            (&kernel("1", "DIFFERS"), "has 32 threads in the host's build, and 64 in the GPU's"),
        ],
    );
}

#[test]
fn a_product_that_sheds_its_borrow_of_a_stage() {
    refuses(
        "type Proof<'a> = core::marker::PhantomData<fn(&'a ())>;

        pub fn longer<'a>(product: gpu_executor::InFlight<64, Proof<'a>>) -> gpu_executor::InFlight<64, Proof<HERE>> {
            product
        }

        #[kernel]
        pub fn example(_: &[f32], _: DisjointSlice<f32>) {}",
        "'a",
        &[("'static", "invariant")],
    );
}

#[test]
fn learning_which_warp_or_block_runs_a_kernels_body() {
    let needs_unsafe = "requires unsafe";
    refuses(
        "#[kernel] pub fn example() -> impl Roles { let _ = HERE; Warp::role(|_| (async {},)) }",
        "raw::warp::opaque(0)",
        &[("raw::warp::index()", needs_unsafe), ("raw::shared::generic(0)", needs_unsafe)],
    );
}

#[test]
fn blocks_of_a_view_that_starts_between_them() {
    refuses(
        "#[kernel] pub fn example(#[shared] pipe: Pipe<Tile<bf16, 64, 64, ColumnMajor>, 1, Warp, Warp>) -> impl Roles {
            let [receiver] = pipe.receivers;
            Warp::role(move |warp| (async move {
                let tile = warp.take(receiver).recv().await.unwrap();
                tile.rows::<HERE>(0).t().load_blocks(warp.splat((63, 0)), false);
            },))
        }",
        "64",
        &[("1", "a multiple of 8 columns")],
    );
}

#[test]
fn a_size_of_shared_memory_that_wraps_around() {
    refuses(
        "#[kernel] pub fn example(#[shared] _: HERE) -> impl Roles { Warp::role(|_| (async {},)) }",
        "Pipe<Tile<f32, 64, 64>, 4, Warp, Warp>",
        &[
            ("Pipe<Tile<f32, 8192, 8192>, 16, Warp, Warp>", "over 256 MiB"),
            ("BlockAtomics<u32, { u32::MAX / 4 }>", "more than the 227 KiB"),
        ],
    );
}

#[test]
fn words_that_the_host_has_made_up() {
    refuses(
        "#[kernel] pub fn example(_: HERE) {}
        #[cfg(not(target_arch = \"nvptx64\"))]
        fn launch(device: gpu_host::Device) {
            let _ = device.launch(example(), gpu_host::LaunchConfig::for_num_elems(1), ((0xdead_0000u64, 4u32),));
        }",
        "(u64, u32)",
        &[("raw::Words", "cannot be passed")],
    );
}

#[test]
fn an_argument_that_only_looks_like_the_gpus() {
    refuses(
        "#[cfg(not(target_arch = \"nvptx64\"))] HERE
        #[kernel] pub fn example(_: Counters) -> impl Roles { Warp::role(|_| (async {},)) }",
        "use gpu_executor::Counters;",
        &[(
            "#[derive(Message)] #[message(whole)] pub struct Counters(raw::Words);",
            "is not the same in the host's build",
        )],
    );
}

#[test]
fn operands_of_8_bits_that_are_transposed() {
    refuses(
        "type Square = Tile<F8E4M3, 128, 128>;
        #[kernel] pub async fn example(group: Warpgroup, #[shared] pipe: Pipe<Square, 1, Warp, Warpgroup>) {
            let [receiver] = pipe.receivers;
            let Some(stage) = group.take(receiver).recv().await else { return };
            Accumulator::new(group).mma(stage, |stage| (stage.rows(0), HERE)).await;
        }",
        "stage.view()",
        &[("stage.view().t()", "cannot transpose operands of 8 bits")],
    );
}

#[test]
fn a_shared_array_that_safe_code_could_race_in() {
    refuses(
        "HERE",
        "#[kernel] pub fn example(#[shared] all: SharedArray<u32, 4>) { unsafe { all.write(0, 1); thread::sync_threads() } }",
        &[
            (
                "#[kernel] pub fn example(#[shared] all: SharedArray<u32, 4>) { all.write(0, 1) }",
                "requires unsafe",
            ),
            ("#[kernel] pub fn example() { thread::sync_threads() }", "requires unsafe"),
            (
                "#[kernel] pub fn example(#[shared] _: SharedArray<u32, 4, Warp>) {}",
                "parameter of a plain kernel",
            ),
            (
                "#[kernel] pub async fn example(_: Warp, #[shared] _: SharedArray<u32, 4, Warp>) {}",
                "cannot be a `#[shared]`",
            ),
        ],
    );
}

#[test]
fn claimed_pieces_that_are_zipped() {
    refuses(
        "#[kernel] pub async fn example(warp: Warp, a: Output<u32, Claimed<ByRows<8>>>, b: Output<u32, ByRows<8>>) {
            a.claim(warp).HERE(b.pieces(warp)).for_each(drop);
        }",
        "chain",
        &[("zip", "claimed pieces cannot be zipped")],
    );
}
