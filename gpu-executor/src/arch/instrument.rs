//! Makes the probes of a kernel's PTX live, just before the driver compiles it. The kernel then takes
//! [`Probes`] as one more parameter.
//!
//! With tables, which a deadline needs, every loop also looks for an abort now and then. A warp of a warpgroup
//! cannot simply exit, since the others would hang at their next barrier. So each of their barriers is preceded by a
//! vote, at which all four exit if one is there to end. Lanes that loop apart from their warp can only trap.
//!
//! Only the entry function is changed. What was not inlined into that has no probes.

use core::fmt::Write;
use core::mem::offset_of;
use std::collections::BTreeSet;
use std::format;
use std::string::String;

use crate::abi::probe::{CHUNK, Kind, NO_TASK, Probes, Record, TABLES_PER_PROCESSOR, slot};
use crate::abi::{Image, control};

const PROBE: &str = "// gpu-executor-probe ";
const PROTECT: &str = "// gpu-executor-protect ";
/// The build puts the code of panics last, after such labels.
const TAILS: &str = "$L__tail_";
/// A loop looks for an abort when the cycle count changes above this many bits: about every two milliseconds.
const LOOK_BITS: u32 = 22;

/// The operands of a record but for its time: text, object, tag and value.
type Fields<'a> = [&'a str; 4];

/// A kernel's module, with the probes that `image` asks for.
pub fn instrument(ptx: &str, image: &Image) -> String {
    let mut writer = Writer {
        out: String::with_capacity(ptx.len() * 2),
        image,
        watches: image.probes.tables != 0,
        logs: image.probes.log != 0,
        multiplies: ptx.contains("wgmma.mma_async"),
        labels: 0,
    };
    let entry = ptx.find(".entry ").filter(|_| writer.watches || writer.logs);
    let parts = entry.and_then(|entry| {
        let parameters = entry + ptx[entry..].find("\n)")?;
        Some((parameters, parameters + ptx[parameters..].find("\n{")? + 2))
    });
    let Some((parameters, body)) = parts else { return ptx.into() };
    let (head, bounds, bytes) = (&ptx[..parameters], &ptx[parameters..body], size_of::<Probes>());
    writer.put(format_args!("{head},\n\t.param .align 8 .b8 probes[{bytes}]{bounds}"));
    writer.begin();
    let end =
        body + ptx[body..].find(&format!("\n{TAILS}")).or_else(|| closing_brace(&ptx[body..])).unwrap_or(0);
    writer.body(&ptx[body..end]);
    writer.end();
    writer.out + &ptx[end..]
}

/// Where the function ends whose body starts this text.
fn closing_brace(body: &str) -> Option<usize> {
    let (mut depth, mut start) = (1, 0);
    for line in body.split_inclusive('\n') {
        let code = line.split("//").next()?;
        depth = depth + code.matches('{').count() - code.matches('}').count();
        if depth == 0 {
            return Some(start);
        }
        start += line.len();
    }
    None
}

/// The labels that are named after they have been defined. Every loop passes one.
fn loop_heads(body: &str) -> BTreeSet<&str> {
    let (mut defined, mut heads) = (BTreeSet::new(), BTreeSet::new());
    for line in body.lines() {
        match label(line) {
            Some(name) => _ = defined.insert(name),
            None => heads.extend(line.split([' ', '\t', ',', ';']).filter(|word| defined.contains(word))),
        }
    }
    heads
}

fn label(line: &str) -> Option<&str> {
    line.split("//").next()?.trim_end().strip_suffix(':').filter(|name| name.starts_with('$'))
}

struct Writer<'a> {
    out: String,
    image: &'a Image,
    watches: bool,
    logs: bool,
    multiplies: bool,
    labels: u32,
}

impl Writer<'_> {
    fn put(&mut self, text: impl core::fmt::Display) {
        let _ = writeln!(self.out, "{text}");
    }

    fn new_label(&mut self) -> String {
        self.labels += 1;
        format!("$L__probe_{}", self.labels)
    }

    fn has_roles(&self) -> bool {
        self.image.threads > 0
    }

    fn keeps_tables(&self) -> bool {
        self.watches && self.has_roles()
    }

    fn votes(&self) -> bool {
        self.watches && self.image.grouped_warps > 0
    }

    fn begin(&mut self) {
        self.put(format_args!(
            ".reg .b32 %probe_task, %probe_detail, %probe_table, %probe_first, %probe_next, %probe_epoch, %probe_warp;
            .reg .b32 %probe_role, %probe_protected, %probe_a, %probe_b;
            .reg .b64 %probe_time, %probe_at, %probe_base, %probe_who, %probe_launch, %probe_pair;
            .reg .pred %probe_if, %probe_logs, %probe_grouped;
            mov.u32 %probe_task, {NO_TASK};
            mov.u32 %probe_detail, {};
            mov.u32 %probe_role, {};
            mov.u32 %probe_protected, 0;
            mov.u32 %probe_epoch, %clock;
            shr.u32 %probe_epoch, %probe_epoch, {LOOK_BITS};",
            slot::DETAIL, slot::ROLE
        ));
        for (number, index, size) in [("%probe_a", "%ctaid", "%nctaid"), ("%probe_warp", "%tid", "%ntid")] {
            self.put(format_args!(
                "{{ .reg .b32 i, n; mov.u32 {number}, {index}.z;
                mov.u32 i, {index}.y; mov.u32 n, {size}.y; mad.lo.u32 {number}, {number}, n, i;
                mov.u32 i, {index}.x; mov.u32 n, {size}.x; mad.lo.u32 {number}, {number}, n, i; }}"
            ));
        }
        let (blocks, kernel) = (offset_of!(Probes, blocks), offset_of!(Probes, kernel));
        self.put(format_args!(
            "ld.param.u32 %probe_b, [probes+{blocks}]; setp.lt.u32 %probe_logs, %probe_a, %probe_b;
            ld.param.u32 %probe_b, [probes+{kernel}]; mov.b64 %probe_who, {{%probe_a, %probe_b}};
            mov.u64 %probe_launch, %gridid;"
        ));
        if self.has_roles() {
            self.put(
                "shr.u32 %probe_warp, %probe_warp, 5; shfl.sync.idx.b32 %probe_warp, %probe_warp, 0, 31, -1;",
            );
            self.put(format_args!("setp.lt.u32 %probe_grouped, %probe_warp, {};", self.image.grouped_warps));
        } else {
            // The first thread stands for the block.
            self.put("setp.eq.and.u32 %probe_logs, %probe_warp, 0, %probe_logs;");
        }

        let kind = format!("{}", Kind::Begin as u32);
        let begin = ["%probe_launch", "%probe_who", &kind, "%probe_warp"];
        if self.keeps_tables() {
            // By where it runs, so that a grid of any size fits.
            self.put(format_args!(
                "mov.u32 %probe_a, %smid; ld.param.u32 %probe_b, [probes+{}]; rem.u32 %probe_a, %probe_a, %probe_b;
                mov.u32 %probe_b, %warpid; rem.u32 %probe_b, %probe_b, {TABLES_PER_PROCESSOR};
                mad.lo.u32 %probe_table, %probe_a, {TABLES_PER_PROCESSOR}, %probe_b;
                shfl.sync.idx.b32 %probe_table, %probe_table, 0, 31, -1;",
                offset_of!(Probes, processors)
            ));
            self.write_table("%probe_table", begin);
        }
        if self.logs {
            let skip = self.new_label();
            self.put("mov.u32 %probe_next, 0; mov.u32 %probe_first, 0;");
            self.put(format_args!("@!%probe_logs bra{} {skip};", self.uniform()));
            self.take_chunk();
            self.put("mov.u32 %probe_first, %probe_next;");
            self.append(begin);
            self.put(format_args!("{skip}:"));
        }
    }

    fn body(&mut self, body: &str) {
        let heads = loop_heads(body);
        for line in body.lines() {
            let code = line.trim();
            let is_barrier = ["bar.sync", "bar.red", "barrier."].iter().any(|start| code.starts_with(start));
            match code.strip_prefix(PROBE) {
                Some(operands) => self.probe(operands),
                None if code.starts_with(PROTECT) => {
                    self.put(format_args!("mov.u32 %probe_protected, {};", &code[PROTECT.len()..]));
                }
                None if code == "ret;" || code == "exit;" => self.put("bra $L__probe_end;"),
                None if is_barrier && self.votes() => {
                    self.vote(false);
                    self.put(line);
                }
                None => self.put(line),
            }
            if self.watches && label(line).is_some_and(|name| heads.contains(name)) {
                self.look_for_abort();
            }
        }
    }

    fn end(&mut self) {
        self.put("$L__probe_end:");
        if self.multiplies {
            self.put("wgmma.wait_group.sync.aligned 0;");
        }
        if self.votes() {
            self.vote(true);
            self.put("$L__probe_exit:");
            if self.multiplies {
                self.put("wgmma.wait_group.sync.aligned 0;");
            }
        }
        let kind = format!("{}", Kind::End as u32);
        if self.keeps_tables() {
            self.write_table("%probe_table", ["0", "0", &kind, "0"]);
        }
        if self.logs {
            self.log(["0", "0", &kind, "0"]);
        }
        self.put("ret;");
    }

    fn probe(&mut self, operands: &str) {
        let mut words = operands.split_whitespace();
        let [place, is_logged, text, object, tag, value] = [(); 6].map(|()| words.next().unwrap_or("0"));
        let place = place.parse().unwrap_or(slot::NONE);
        if place == slot::NAME || place == slot::RESUME {
            self.put(format_args!("mov.u32 %probe_task, {value}; mov.u32 %probe_detail, {};", slot::DETAIL));
        }
        self.put(format_args!(
            "{{ .reg .b32 tag; mad.lo.u32 tag, %probe_task, {}, {tag};",
            1 << Record::TASK
        ));
        if self.watches && place != slot::NONE {
            self.pick_slot(place, object);
            self.write_table("%probe_a", [text, object, "tag", value]);
        }
        if self.logs && is_logged == "1" {
            self.log([text, object, "tag", value]);
        }
        self.put("}");
    }

    /// Leaves the number of the record in `%probe_a`.
    fn pick_slot(&mut self, place: u32, object: &str) {
        let (per_task, hold) = (slot::PER_TASK, slot::HOLD);
        self.put(match place {
            slot::HOLD => format!(
                "cvt.u32.u64 %probe_a, {object}; shr.u32 %probe_a, %probe_a, 4;
                mad.lo.u32 %probe_a, %probe_task, {}, %probe_a;
                rem.u32 %probe_a, %probe_a, {hold}; add.u32 %probe_a, %probe_a, {hold};",
                slot::SPREAD
            ),
            slot::DETAIL => format!(
                "min.u32 %probe_detail, %probe_detail, {};
                mad.lo.u32 %probe_a, %probe_task, {per_task}, %probe_detail; add.u32 %probe_detail, %probe_detail, 1;",
                per_task - 1
            ),
            slot::ROLE => format!("min.u32 %probe_a, %probe_role, {}; add.u32 %probe_role, %probe_a, 1;", slot::COUNT - 1),
            _ => format!("mad.lo.u32 %probe_a, %probe_task, {per_task}, {place};"),
        });
        self.put(format_args!(
            "mad.lo.u32 %probe_a, %probe_table, {}, %probe_a;
            ld.param.u32 %probe_b, [probes+{}]; mad.lo.u32 %probe_a, %probe_b, {TABLES_PER_PROCESSOR}, %probe_a;",
            slot::COUNT,
            offset_of!(Probes, processors)
        ));
    }

    fn write_table(&mut self, index: &str, fields: Fields) {
        self.write(offset_of!(Probes, tables), index, "%clock64", fields);
    }

    fn append(&mut self, fields: Fields) {
        self.write(offset_of!(Probes, log), "%probe_next", "%globaltimer", fields);
        self.put("add.u32 %probe_next, %probe_next, 1;");
    }

    /// All lanes store the same record, which takes no longer than if one did.
    fn write(&mut self, base: usize, index: &str, clock: &str, [text, object, tag, value]: Fields) {
        self.put(format_args!(
            "ld.param.u64 %probe_base, [probes+{base}]; mad.wide.u32 %probe_at, {index}, {}, %probe_base;
            mov.u64 %probe_time, {clock};
            {{ .reg .b32 low, high; mov.b32 low, {tag}; mov.b32 high, {value}; mov.b64 %probe_pair, {{low, high}}; }}
            st.volatile.global.v2.b64 [%probe_at], {{%probe_time, {text}}};
            st.volatile.global.v2.b64 [%probe_at+16], {{{object}, %probe_pair}};",
            Record::BYTES
        ));
    }

    fn log(&mut self, fields: Fields) {
        let (has_room, skip, uniform) = (self.new_label(), self.new_label(), self.uniform());
        self.put(format_args!(
            "@!%probe_logs bra{uniform} {skip};
            rem.u32 %probe_a, %probe_next, {CHUNK}; setp.ne.u32 %probe_if, %probe_a, 0;
            @%probe_if bra{uniform} {has_room};"
        ));
        self.take_chunk();
        self.append(["0", "0", &format!("{}", Kind::Chunk as u32), "%probe_first"]);
        self.put(format_args!("{has_room}:"));
        self.append(fields);
        self.put(format_args!("{skip}:"));
    }

    /// What a branch of a task may promise, and one of a thread may not.
    fn uniform(&self) -> &'static str {
        if self.has_roles() { ".uni" } else { "" }
    }

    /// No lane is left out of the atomic operation, which would make ptxas doubt that the warp is converged.
    fn take_chunk(&mut self) {
        self.put(format_args!(
            "mov.u32 %probe_a, %laneid; setp.eq.u32 %probe_if, %probe_a, 0; selp.u32 %probe_a, 1, 0, %probe_if;
            ld.param.u64 %probe_base, [probes+{}]; atom.relaxed.gpu.global.add.u32 %probe_a, [%probe_base], %probe_a;",
            offset_of!(Probes, log)
        ));
        if self.has_roles() {
            self.put("shfl.sync.idx.b32 %probe_a, %probe_a, 0, 31, -1;");
        }
        self.put(format_args!(
            "add.u32 %probe_a, %probe_a, 1; ld.param.u32 %probe_b, [probes+{}]; min.u32 %probe_a, %probe_a, %probe_b;
            mul.lo.u32 %probe_next, %probe_a, {CHUNK};",
            offset_of!(Probes, chunks)
        ));
    }

    /// The vote of a warpgroup. A warp that `ends` goes on after it, and any other only if none does.
    fn vote(&mut self, ends: bool) {
        let skip = self.new_label();
        self.put(format_args!(
            "@!%probe_grouped bra.uni {skip};
            shr.u32 %probe_a, %probe_warp, 2; add.u32 %probe_a, %probe_a, 1; setp.eq.u32 %probe_if, 1, {};
            bar.red.or.pred %probe_if, %probe_a, 128, %probe_if;
            @%probe_if bra.uni $L__probe_exit;
            {skip}:",
            u32::from(ends)
        ));
    }

    /// The clock and not a count says when, so that lanes agree again after they have been apart.
    fn look_for_abort(&mut self) {
        let skip = self.new_label();
        self.put(format_args!(
            "mov.u32 %probe_a, %clock; shr.u32 %probe_a, %probe_a, {LOOK_BITS};
            setp.eq.u32 %probe_if, %probe_a, %probe_epoch; @%probe_if bra {skip};
            mov.u32 %probe_epoch, %probe_a;
            ld.param.u32 %probe_a, [{0}_param_0]; ld.param.u32 %probe_b, [{0}_param_0+4];
            mov.b64 %probe_at, {{%probe_a, %probe_b}}; ld.relaxed.sys.global.u32 %probe_a, [%probe_at+{1}];
            setp.eq.u32 %probe_if, %probe_protected, 0; setp.ne.and.u32 %probe_if, %probe_a, 0, %probe_if;",
            self.image.name,
            control::ABORT * 4
        ));
        if self.has_roles() {
            self.put(format_args!(
                "activemask.b32 %probe_b; vote.sync.all.pred %probe_if, %probe_if, %probe_b;
                setp.eq.and.u32 %probe_if, %probe_b, -1, %probe_if;
                @%probe_if bra $L__probe_end;
                setp.eq.u32 %probe_if, %probe_a, {}; @%probe_if trap;",
                control::TRAP
            ));
        } else {
            self.put("@%probe_if bra $L__probe_end;");
        }
        self.put(format_args!("{skip}:"));
    }
}
