use super::split;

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
	// gpu-executor: threads 32 shared 1024 grouped 0 paired 0 leave leave
	ret;
}
.visible .entry indirect()
{
	// gpu-executor: threads 384 shared 2048 grouped 8 paired 0 leave leave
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
\t// gpu-executor: threads 128 shared 1024 grouped 0 paired 0 leave leave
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
    let jump = format!("{wait}\tst.local.b32 \t[fail_param_0_tail], 7;\n\tbra $L__tail_fail;");
    assert!(kernel.contains(&jump) && kernel.contains(&format!("{wait}\texit;")), "{kernel}");
    assert!(
        kernel.contains("ld.local.b32 \t%r1, [fail_param_0_tail];") && !kernel.contains("call"),
        "{kernel}"
    );
}

/// The entry of a kernel with a warpgroup and this body, beside a function `helper` with another.
fn entry(body: &str, helper: &str) -> crate::Result<String> {
    let ptx = format!(
        ".func leave()\n.noreturn\n{{\n\texit;\n}}\n.func helper()\n{{\n{helper}\tret;\n}}\n.visible .entry kernel()\n{{\n\
         \t// gpu-executor: threads 160 shared 1024 grouped 4 paired 0 leave leave\n{body}\tret;\n}}\n"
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
    let copy = "\tst.local.b8 \t[%rd4], %rs1;\n\tadd.s64 \t%rd5, %rd5, 1;\n";
    let kernel = format!(
        "\t.local .align 8 .b8 \t__local_depot0[16];\n\tadd.u64 \t%rd1, %SPL, 4;\n\
         \tst.local.b8 \t[%rd1+3], 7;\n\tst.local.v2.b8 \t[%rd2+2], {{%rs1, 3}};\n{copy}"
    );
    let rewritten = super::bytes::rewrite(&kernel);
    assert!(rewritten.contains("add.u64 at, %SPL, 4; mov.b32 shift, 24; mov.b32 mask, 0xff;"), "{rewritten}");
    assert!(rewritten.contains("add.s64 at, %rd2, 2;") && rewritten.contains("cvt.u32.u8 word, 3;"));
    assert_eq!(rewritten.matches("st.local.b32").count(), 2);
    assert!(rewritten.ends_with(copy));

    let unaligned = kernel.replace(".align 8", ".align 2");
    assert_eq!(super::bytes::rewrite(&unaligned), unaligned);
}
