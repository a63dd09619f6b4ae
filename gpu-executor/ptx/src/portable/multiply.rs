//! A warpgroup's multiply as each warp's own: `ldmatrix` and `mma.sync`, for the 16 rows or the quadrant that it holds.

use std::fmt::Display;

use gpu_executor_abi::BOX_WIDTH;

use crate::syntax::Instruction;

/// The bytes from 16 lines of a tile in shared memory to the next 16.
const LINES: u32 = 16 * BOX_WIDTH;

/// Registers and numbers, with those of vectors and addresses among them.
pub fn flat(operands: &[String]) -> Vec<&str> {
    let pieces = operands.iter().flat_map(|operand| operand.split([',', '{', '}', '[', ']']));
    pieces.map(str::trim).filter(|piece| !piece.is_empty()).collect()
}

/// Its operands are the accumulators, A as a descriptor or four registers, B's descriptor, and then flags. With two
/// descriptors, `step` has the layout of the accumulators and the MMA's `Step`.
pub fn expand(multiply: &Instruction, step: &[String]) -> Option<String> {
    let (sums, rest) = multiply.operands.split_at_checked(1)?;
    let (format, sums) = (multiply.opcode.rsplit('.').next()?, flat(sums));
    let mut code = String::from(
        "{ .reg .b32 a<8>, b<4>, thread, warp, low, at, own, panel, swizzle, depth; .reg .b32 zero;
        mov.b32 zero, 0; mov.u32 thread, %tid.x; bfe.u32 warp, thread, 5, 2;",
    );
    // Each band is 16 rows, with its part of the sums.
    let (b, depth, adds, is_transposed, bands) = match (&flat(rest)[..], &flat(step)[..]) {
        (&[_, _, adds, _, _, a_is_transposed, is_transposed], &[in_quadrants, depth, a, b]) => {
            let bands = if in_quadrants == "1" { 2 } else { 1 };
            code += &load_a(a, depth, a_is_transposed == "1", bands);
            (b, depth, adds, is_transposed == "1", bands)
        }
        (&[_, _, adds] | &[_, _, adds, _, _], &[_, depth, a, b]) => {
            code += &load_a(a, depth, false, 1);
            (b, depth, adds, false, 1)
        }
        (&[a0, a1, a2, a3, b, adds, _, _, is_transposed], []) => {
            code += &format!("mov.b32 a0, {a0}; mov.b32 a1, {a1}; mov.b32 a2, {a2}; mov.b32 a3, {a3};");
            // The descriptor is this step's own, and may lie some steps into a line.
            code += &format!("cvt.u32.u64 depth, {b}; bfe.u32 depth, depth, 1, 2;");
            (b, "depth", adds, is_transposed == "1", 1)
        }
        _ => return None,
    };
    code += &format!("mov.u32 own, 0; {}", address(b, is_transposed));
    // Each step is 16 columns, but the last may be 8.
    let steps = (sums.len() as u32 / bands).div_ceil(8);
    let is_fp8 = format.starts_with('e');
    if is_fp8 {
        code += ".reg .b32 wide<12>, magnitude, nan, scale; mov.b32 scale, 0x5c005c00;";
        code += &(0..4).map(|word| widen(format, &format!("a{word}"), [word, word + 4])).collect::<String>();
    }
    if bands == 2 {
        code += &format!("and.b32 warp, warp, 1; mul.lo.u32 warp, warp, {steps};");
        code += &advance("at", is_transposed, "warp");
    }
    code += &advance("at", !is_transposed, depth);
    for step in 0..steps {
        let suffix = if is_transposed { ".trans" } else { "" };
        code += &advance("own", is_transposed, step);
        let (count, words) =
            if sums.len() < step as usize * 8 + 8 { (2, "b0, b1") } else { (4, "b0, b1, b2, b3") };
        code += &format!("ldmatrix.sync.aligned.m8n8.x{count}{suffix}.shared.b16 {{{words}}}, [own];");
        for band in 0..bands {
            let (sums, a) = (&sums[(band * steps + step) as usize * 8..], registers_of_a(band));
            for (sums, [first, second]) in sums.chunks(4).zip([["b0", "b1"], ["b2", "b3"]]) {
                let sums = sums.join(", ");
                let earlier = if adds == "1" { &sums } else { "zero, zero, zero, zero" };
                let add = |kind: &str, a: &str, b: &str, earlier: &str| {
                    format!("mma.sync.aligned.{kind} {{{sums}}}, {a}, {{{b}}}, {{{earlier}}};\n")
                };
                let (b, halves) = (format!("{first}, {second}"), |format| {
                    format!("m16n8k16.row.col.f32.{format}.{format}.f32")
                });
                code += &match format {
                    "s8" => add("m16n8k32.row.col.s32.s8.s8.s32", a, &b, earlier),
                    _ if is_fp8 => [
                        widen(format, first, [8, 10]),
                        widen(format, second, [9, 11]),
                        add(&halves("f16"), "{wide0, wide1, wide2, wide3}", "wide8, wide9", earlier),
                        add(&halves("f16"), "{wide4, wide5, wide6, wide7}", "wide10, wide11", &sums),
                    ]
                    .concat(),
                    _ => add(&halves(format), a, &b, earlier),
                };
            }
        }
    }
    Some(code + "}")
}

/// Makes two pairs of `f16` from the four 8-bit floats of a word, exactly. A and B are then in one order along their rows.
fn widen(format: &str, word: &str, wide: [u32; 2]) -> String {
    let pair = |(wide, bytes)| {
        // An e5m2 is the high byte of an `f16`. An e4m3 is 256 times the `f16` of its bits, but for NaN.
        let mut code = format!("prmt.b32 wide{wide}, {word}, 0, {bytes};");
        if format == "e4m3" {
            code += &format!(
                "and.b32 magnitude, wide{wide}, 0x7f007f00; shr.u32 magnitude, magnitude, 1;
                add.u32 nan, magnitude, 0x00800080; and.b32 nan, nan, 0x40004000; or.b32 magnitude, magnitude, nan;
                and.b32 wide{wide}, wide{wide}, 0x80008000; or.b32 wide{wide}, wide{wide}, magnitude;
                mul.rn.f16x2 wide{wide}, wide{wide}, scale;"
            );
        }
        code
    };
    wide.into_iter().zip(["0x1404", "0x3424"]).map(pair).collect()
}

fn registers_of_a(band: u32) -> &'static str {
    ["{a0, a1, a2, a3}", "{a4, a5, a6, a7}"][band as usize]
}

fn load_a(descriptor: &str, depth: &str, is_transposed: bool, bands: u32) -> String {
    let (pitch, suffix) = if is_transposed { (32, ".trans") } else { (LINES, "") };
    let mut code = format!("and.b32 own, warp, {}; mul.lo.u32 own, own, {pitch};", 4 - bands);
    code += &address(descriptor, !is_transposed);
    code += &advance("at", !is_transposed, depth);
    for band in 0..bands {
        code += &advance("own", is_transposed, band);
        code += &format!("ldmatrix.sync.aligned.m8n8.x4{suffix}.shared.b16 {}, [own];", registers_of_a(band));
    }
    code
}

/// Puts in `to` the address that lies so many `steps` of 16 elements from `at`, `along` its lines or across them. Those
/// steps share no bit with the ones that `at` has taken.
fn advance(to: &str, along: bool, steps: impl Display) -> String {
    match along {
        true => format!(
            "and.b32 low, {steps}, 3; shl.b32 low, low, 5; xor.b32 {to}, at, low;
            shr.u32 low, {steps}, 2; mad.lo.u32 {to}, panel, low, {to};"
        ),
        false => format!("mad.lo.u32 {to}, {steps}, {LINES}, at;"),
    }
}

/// Puts in `at` the 16 bytes that this lane names to `ldmatrix`, of 16 lines of 32 bytes that start `own` bytes into
/// the operand. The four matrices go `down` those and then across, or the other way.
fn address(descriptor: &str, down: bool) -> String {
    let (lower, right) = if down { (3, 4) } else { (4, 3) };
    // This counts from the start of the descriptor's line, whose address leaves the swizzle alone.
    format!(
        "bfe.u32 low, thread, {lower}, 1; mad.lo.u32 own, low, {}, own;
        bfe.u32 low, thread, {right}, 1; mad.lo.u32 own, low, 16, own;
        and.b32 swizzle, thread, 7; mad.lo.u32 own, swizzle, {BOX_WIDTH}, own;
        shl.b32 swizzle, swizzle, 4; xor.b32 own, own, swizzle;
        cvt.u32.u64 low, {descriptor}; bfe.u32 panel, low, 16, 14; shl.b32 panel, panel, 4;
        and.b32 at, low, 0x3ff8; mad.lo.u32 at, at, 16, own;",
        LINES / 2
    )
}
