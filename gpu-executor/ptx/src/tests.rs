use crate::error::Result;
use crate::{lower, parse, syntax};

/// Each kernel's name and module. The functions through which they end are added.
fn split(ptx: &str) -> Result<Vec<(String, String)>> {
    let finish = ".func finish() .noreturn { exit; }";
    Ok(crate::split(&format!("{finish}\n{ptx}"))?
        .into_iter()
        .map(|kernel| (kernel.name, kernel.ptx))
        .collect())
}

const PTX: &str = "//
.version 8.4
.target sm_90a
.address_size 64

.func wake
(
	.param .b64 wake_param_0
)
;
.func  (.param .b32 func_retval0) format(
	.param .b64 format_param_0
)
{
	ret;
}
.global .align 8 .u64 table[2] = {wake, format};
.func wake(
	.param .b64 wake_param_0
)
{
	ret;
}
.func leave()
.noreturn
{
	exit;
}
.visible .entry plain()
{
	// gpu-executor-kernel 32 1024 0 0 leave finish
	ret;
}
.visible .entry indirect()
{
	// gpu-executor-kernel 384 2048 8 0 leave finish
	mov.b64 	%rd1, table;
	{ // callseq 0, 0
	.param .b64 	param0;
	prototype_0 : .callprototype ()_ (.param .b64 _);
	st.param.b64 	[param0], %rd3;
	call %rd2, (param0), prototype_0;
	} // callseq 0
	ret;
}
";

#[test]
fn a_module_holds_only_what_its_kernel_needs() {
    let (name, module) = &split(PTX).unwrap()[0];
    assert_eq!(name, "plain");
    assert!(module.contains(".target sm_90a") && module.contains(".maxntid 32\n"));
    assert!(!module.contains("table") && !module.contains("indirect"));
}

#[test]
fn indirect_calls_become_direct() {
    let (_, module) = &split(PTX).unwrap()[1];
    assert!(module.contains("table[2] = {16, 32};"), "{module}");
    assert!(module.contains("setp.ne.u64 p, %rd2, 16;") && module.contains("call wake, (param0);"));
    assert!(!module.contains("prototype"));
    assert!(!module.contains("format"), "no call has its signature");
}

#[test]
fn many_undefined_registers_are_given_values() {
    let with = |registers: &[&str], times| {
        let comments = registers.iter().map(|register| format!("// implicit-def: {register}\n"));
        split(&PTX.replace("mov.b64", &(String::from_iter(comments).repeat(times) + "mov.b64")))
    };
    let [few, many] = [1, 100].map(|times| with(&["%p3", "%rd12", "%r7"], times).unwrap().remove(1).1);
    for line in ["mov.pred %p3, 0;", "mov.b64 %rd12, 0;", "mov.b32 %r7, 0;"] {
        assert!(many.contains(line) && !few.contains(line), "{many}");
    }
    assert!(with(&["%x1"], 300).unwrap_err().to_string().contains("%x1"));
}

#[test]
fn a_foreign_entry_point_is_refused() {
    let error = split(".visible .entry other()\n{\n\tret;\n}\n").unwrap_err();
    assert!(error.to_string().contains("`other`"));
}

#[test]
fn a_call_that_never_returns_becomes_a_jump_behind_a_wait() {
    let ptx = ".func fail(
\t.param .b32 fail_param_0
)
.noreturn
{
\tld.param.b32 \t%r1, [fail_param_0];
\ttrap;
}
.func leave()
.noreturn
{
\texit;
}
.visible .entry multiplies()
{
\t// gpu-executor-kernel 128 1024 0 0 leave finish
\twgmma.mma_async;
\t{ // callseq 0, 0
\t.param .b32 \tparam0;
\tst.param.b32 \t[param0], 7;
\tcall.uni fail, (param0);
\t} // callseq 0
\texit;
}
";
    let (_, module) = &split(ptx).unwrap()[0];
    let kernel = module.split_once(".entry").unwrap().1;
    let wait = "\twgmma.wait_group.sync.aligned 0;\n";
    let jump =
        format!("st.local.b32 [fail_param_0_tail], 7;\n\tmov.u32 %deferred, 0;\n{wait}\tbra $L__tail_fail;");
    assert!(kernel.contains(&jump) && kernel.contains(&format!("{wait}\texit;")), "{kernel}");
    assert!(
        kernel.contains("ld.local.b32 %r1, [fail_param_0_tail];") && !kernel.contains("call"),
        "{kernel}"
    );
}

/// The entry of a kernel with a warpgroup and this body, beside a function `helper` with another.
fn entry(body: &str, helper: &str) -> Result<String> {
    let ptx = format!(
        ".func leave()\n.noreturn\n{{\n\texit;\n}}\n.func helper()\n{{\n{helper}\tret;\n}}\n.visible .entry kernel()\n{{\n\
         \t// gpu-executor-kernel 160 1024 4 0 leave finish\n{body}\tret;\n}}\n"
    );
    Ok(split(&ptx)?[0].1.split_once(".entry").unwrap().1.into())
}

const CALL: &str = "\t{ // callseq 0, 0\n\tcall.uni helper, ();\n\t} // callseq 0\n";

#[test]
fn lanes_vote_only_after_a_closure_that_can_panic() {
    let (part, rejoin) = ("\t// gpu-executor-part\n", "\t// gpu-executor-rejoin\n");
    let votes = |body: String| entry(&body, "").unwrap().matches("barrier.red.or").count();
    assert_eq!(votes(format!("{CALL}{part}\tadd.s32 %r1, %r1, 1;\n{rejoin}{CALL}")), 0);
    assert_eq!(votes(format!("{part}{CALL}{rejoin}{part}{rejoin}")), 1);
    // LLVM puts a panic's code far away, and may put other code between.
    assert_eq!(votes(format!("{part}\t@%p1 bra $L__BB0_2;\n{rejoin}\tret;\n$L__BB0_2:\n{CALL}\ttrap;\n")), 1);
    assert_eq!(votes(format!("{part}\tbra.uni $L__BB0_2;\n{CALL}$L__BB0_2:\n{rejoin}")), 0);
}

#[test]
fn a_thread_index_is_refused_in_any_function_that_a_task_calls() {
    let helper = "\t// gpu-executor-thread\n";
    assert!(entry("", helper).is_ok());
    assert!(entry(CALL, helper).unwrap_err().to_string().contains("asks for a thread's index"));
}

#[test]
fn small_stores_to_local_memory_become_words() {
    let kernel = "\t.local .align 8 .b8 \t__local_depot0[16];\n\tadd.u64 \t%rd1, %SPL, 4;\n\tmov.b64 %rd2, 0;\n\
        \tst.local.b8 \t[%rd1+3], 7;\n\tst.local.v2.b8 \t[%rd2+2], {%rs1, 3};\n\
        \tst.local.b8 \t[%rd2], %rs1;\n\tadd.s64 \t%rd5, %rd5, 1;\n";
    let rewritten = entry(kernel, "").unwrap().replace(['\n', '\t'], "");
    assert!(rewritten.contains("add.u64 at, %SPL, 4;mov.b32 shift, 24;mov.b32 mask, 0xff;"), "{rewritten}");
    assert!(rewritten.contains("add.s64 at, %rd2, 2;") && rewritten.contains("cvt.u32.u8 word, 3;"));
    assert_eq!([rewritten.matches("st.local.b32").count(), rewritten.matches("st.local.b8").count()], [2, 1]);
    assert!(!entry(&kernel.replace(".align 8", ".align 2"), "").unwrap().contains("st.local.b32"));
}

#[test]
fn a_prototype_may_have_any_name_and_place() {
    let prototype = "\tprototype_0 : .callprototype ()_ (.param .b64 _);\n";
    let hoisted = PTX.replace(prototype, "").replace("\tmov.b64", &format!("{prototype}\tmov.b64"));
    for ptx in
        [PTX, &hoisted].map(|ptx| ptx.replace("prototype_0", "$L__prototype_0").replace("// callseq", "//"))
    {
        assert!(split(&ptx).unwrap()[1].1.contains("call wake, (param0);"));
    }
}

#[test]
fn a_form_that_no_pass_knows_is_an_error() {
    for (from, to) in [
        (".callprototype ()_ (.param .b64 _)", ".calltargets wake"),
        ("(param0), prototype_0", "(param0)"),
        ("{wake, format}", "{generic(wake)}"),
        ("mov.b64 \t%rd1, table;", "// gpu-executor-novelty"),
        ("mov.b64 \t%rd1, table;", "bra $L__nowhere;"),
        (".address_size 64", ".alias other, wake;"),
        ("// callseq 0\n\tret;\n}", "\n\tret;"),
    ] {
        let error = split(&PTX.replace(from, to)).expect_err(to).to_string();
        assert!(error.contains("does not know this form"), "{error}");
    }
}

#[test]
fn what_is_printed_reads_back_the_same() {
    let text = "{ .reg .pred p; @!p ld.shared::cta.v2.b32 {a, /* ; */ b}, [at + 4]; again : }
        // gpu-executor-user src/lib.rs:7\n fence.sc.cta; // end inline asm\n add.u32 a, b, 1; // gpu-executor-start";
    let statements = parse::code(text);
    assert_eq!(parse::code(&statements.iter().map(ToString::to_string).collect::<String>()), statements);
    let instructions: Vec<_> = statements.iter().filter_map(syntax::Statement::instruction).collect();
    assert_eq!((instructions[0].guard.as_deref(), instructions[0].operands.len()), (Some("!p"), 2));
    assert_eq!(
        Vec::from_iter(instructions.iter().map(|one| one.origin.as_deref())),
        [None, Some("src/lib.rs:7"), None]
    );
}

#[test]
fn a_panic_at_the_blocks_end_does_not_go_back_there() {
    let ptx = ".func fail() .noreturn { // gpu-executor-leave\n }
        .func leave() .noreturn { bar.sync 0; @%p1 bra over; { call.uni fail, (); } over: { call.uni finish, (); } }
        .entry kernel() { // gpu-executor-kernel 32 1024 0 1 leave finish\n { call.uni fail, (); } }";
    let module = split(ptx).unwrap()[0].1.replace(['\n', '\t', '{', '}'], "");
    for tail in ["fail:bra $L__tail_leave;", "bra $L__tail_fail_late;", "fail_late:bra $L__tail_finish;"] {
        assert!(module.contains(tail), "{module}");
    }
}

#[test]
fn a_users_instruction_is_kept_for_sm_80_or_refused_by_its_line() {
    let lowered = |code: &str| lower(&format!(".target sm_90a\n.entry kernel() {{ {code}\n ret; }}"));
    let own = |code| lowered(&format!("// gpu-executor-user src/lib.rs:7\n{code};\n// end inline asm"));
    assert!(!lowered("fence.proxy.async.global;").unwrap().contains("fence"));
    for kept in [
        "fence.proxy.alias",
        "fence.acq_rel.gpu",
        "cvt.rn.relu.bf16x2.f32 a, b, c",
        "match.any.sync.b32 a, b, -1",
    ] {
        assert!(own(kept).unwrap().contains(kept));
    }
    for newer in [
        "fence.proxy.async.global",
        "fence.acq_rel.cluster",
        "barrier.cluster.arrive",
        "add.s16x2 a, b, c",
        "add.bf16 a, b, c",
        "cvt.rn.satfinite.e4m3x2.f32 a, b, c",
        "mov.u32 a, %clusterid.x",
        "tcgen05.fence::after_thread_sync",
    ] {
        assert_eq!(own(newer).unwrap_err().to_string(), format!("src/lib.rs:7: sm_80 has no `{newer}`"));
    }
    assert!(lowered("min.relu.s32 a, b, c;").unwrap_err().to_string().contains("`min.relu.s32 a, b, c`"));
}

#[test]
fn a_lane_that_panics_waits_for_no_mma_until_its_task_has_voted() {
    let ptx = ".func leave() .noreturn { exit; } .func fail() .noreturn { // gpu-executor-panicked\n // gpu-executor-leave\n }
        .entry kernel() { // gpu-executor-kernel 128 1024 4 0 leave leave\n wgmma.mma_async;
        // gpu-executor-part\n @%p1 bra far; // gpu-executor-rejoin\n ret; far: { call.uni fail, (); } }";
    let module = crate::split(ptx).unwrap().remove(0).ptx.replace(['\n', '\t', '{', '}'], "");
    let (near, far) = module.split_once("$L__rejoin_").unwrap().1.split_once("far:").unwrap();
    let steps = ["barrier.red.or", "wgmma.wait_group", "@p bra $L__tail_fail;", "bra $L__tail_leave;"];
    assert!(steps.map(|step| near.find(step).expect(step)).is_sorted(), "{near}");
    assert!(
        far.starts_with("mov.u32 %deferred, ")
            && far.split(';').nth(1).unwrap().starts_with("bra $L__rejoin_"),
        "{far}"
    );
}

#[test]
fn the_barrier_of_an_only_warpgroup_has_a_fixed_number() {
    let kernel = |warps| {
        format!(
            ".func leave() .noreturn {{ exit; }}
        .visible .entry one() {{
            // gpu-executor-kernel 256 1024 {warps} 0 leave finish
            bar.sync %r1, 128; bar.red.and.pred %p1, %r1, 128, %p2; ret;
        }}"
        )
    };
    let barriers = |warps| split(&kernel(warps)).unwrap()[0].1.matches(" 1, 128").count();
    assert_eq!((barriers(4), barriers(8)), (2, 0));
}

#[test]
fn a_kernel_acquires_tensor_maps_only_if_it_uses_one() {
    let acquire = "fence.proxy.tensormap::generic.acquire.sys [%rd1], 128; prefetch.tensormap [%rd1];";
    let store = "cp.async.bulk.tensor.2d.global.shared::cta.bulk_group [%rd1, {%r1, %r2}], [%r3];";
    assert!(!entry(acquire, "").unwrap().contains("tensormap"));
    assert_eq!(entry(&format!("{acquire}\n{CALL}"), store).unwrap().matches("tensormap").count(), 2);
}

#[test]
fn only_a_large_block_is_told_to_take_all_registers() {
    let bounds = split(PTX).unwrap().into_iter().map(|(_, ptx)| ptx.contains(".minnctapersm"));
    assert!(bounds.eq([false, true]));
}

#[test]
fn tensor_maps_become_a_parameter_only_where_they_are_used() {
    let module = |copy: &str| {
        format!(
            ".version 8.4\n.target sm_90a\n.address_size 64
            .visible .entry copies(.param .b64 words) {{
                mov.b64 %rd2, %rd1; // gpu-executor-map
                {copy}
                ret;
            }}"
        )
    };
    assert_eq!(crate::pass_maps(&module(""), 2).unwrap(), None);
    let copy = "cp.async.bulk.tensor.2d.global.shared::cta.bulk_group [%rd2, {%r1, %r2}], [%r3];";
    let passed = crate::pass_maps(&module(copy), 2).unwrap().unwrap();
    assert!(passed.contains("(.param .b64 words, .param .align 64 .b8 gpu_executor_maps[256])"), "{passed}");
    assert!(passed.contains("selp.b64 %rd2, %place, %rd1, %is_offset;") && !passed.contains("mov.b64 %rd2"));
}
