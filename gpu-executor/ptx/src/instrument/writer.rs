//! The PTX of live probes.
//!
//! What they keep is in registers. Across a call it is in a block of local memory, with a copy of the parameters.
//! That has one address in every thread, which a word of shared memory holds.

use std::fmt::Display;
use std::mem::offset_of;

use gpu_executor_abi::probe::{CHUNK, Kind, NO_TASK, Probes, Record, TABLES_PER_PROCESSOR, slot};
use gpu_executor_abi::{control, header};

use crate::Note;
use crate::parse::code;
use crate::split::leave::TAIL;
use crate::syntax::{Instruction, Statement};

/// A loop looks for an abort when the cycle count changes above this many bits: about every two milliseconds.
const LOOK_BITS: u32 = 22;
/// The same for how often the host is asked, in nanoseconds.
const ASK_BITS: u32 = 20;

/// When the host was last asked about an abort, and what it said.
pub const GLOBALS: &str = ".global .align 4 .u32 probe_asked, probe_heard";

/// In the block: the `Probes`, the address of the control record, and then these registers.
const KEPT: [&str; 10] =
    ["task", "detail", "role", "table", "block", "warp", "first", "next", "epoch", "protected"];
const CONTROL: usize = size_of::<Probes>();
const REGISTERS: usize = CONTROL + 8;

const TABLES: usize = offset_of!(Probes, tables);
const LOG: usize = offset_of!(Probes, log);
const PROCESSORS: usize = offset_of!(Probes, processors);

/// The operands of a record but for its time: text, object, tag and value.
type Fields<'a> = [&'a str; 4];

pub struct Writer {
    out: Vec<Statement>,
    name: String,
    note: Note,
    watches: bool,
    logs: bool,
    multiplies: bool,
    in_kernel: bool,
    labels: u32,
}

impl Writer {
    pub fn new(name: String, note: Note, probes: &Probes, multiplies: bool) -> Self {
        let (watches, logs) = (probes.tables != 0, probes.log != 0);
        Self { out: Vec::new(), name, note, watches, logs, multiplies, in_kernel: false, labels: 0 }
    }

    fn put(&mut self, text: impl Display) {
        self.out.extend(code(&text.to_string()));
    }

    pub fn keep(&mut self, statement: &Statement) {
        self.out.push(statement.clone());
    }

    pub fn begin_kernel(&mut self, has_calls: bool) {
        self.declare(true);
        KEPT.iter().for_each(|name| self.put(format_args!("mov.u32 %probe_{name}, 0;")));
        self.put(format_args!(
            "mov.u32 %probe_task, {NO_TASK}; mov.u32 %probe_detail, {}; mov.u32 %probe_role, {};
            mov.u32 %probe_epoch, %clock; shr.u32 %probe_epoch, %probe_epoch, {LOOK_BITS};",
            slot::DETAIL,
            slot::ROLE
        ));
        for (number, index, size) in [("%probe_block", "%ctaid", "%nctaid"), ("%probe_warp", "%tid", "%ntid")]
        {
            self.put(format_args!(
                "{{ .reg .b32 i, n; mov.u32 {number}, {index}.z;
                mov.u32 i, {index}.y; mov.u32 n, {size}.y; mad.lo.u32 {number}, {number}, n, i;
                mov.u32 i, {index}.x; mov.u32 n, {size}.x; mad.lo.u32 {number}, {number}, n, i; }}"
            ));
        }
        if self.has_roles() {
            self.put(
                "shr.u32 %probe_warp, %probe_warp, 5; shfl.sync.idx.b32 %probe_warp, %probe_warp, 0, 31, -1;",
            );
        }
        self.set_predicates();
        if has_calls {
            self.make_block();
        }

        self.parameter("u32", "%probe_a", offset_of!(Probes, kernel));
        self.put(".reg .b64 %probe_who, %probe_launch;");
        self.put("mov.b64 %probe_who, {%probe_block, %probe_a}; mov.u64 %probe_launch, %gridid;");
        let begin = ["%probe_launch", "%probe_who", &tag(Kind::Begin), "%probe_warp"];
        if self.keeps_tables() {
            // By where it runs, so that a grid of any size fits. The host has tables for each number below `%nsmid`.
            self.put(format_args!(
                "mov.u32 %probe_a, %smid;
                mov.u32 %probe_b, %warpid; rem.u32 %probe_b, %probe_b, {TABLES_PER_PROCESSOR};
                mad.lo.u32 %probe_table, %probe_a, {TABLES_PER_PROCESSOR}, %probe_b;
                shfl.sync.idx.b32 %probe_table, %probe_table, 0, 31, -1;"
            ));
            self.write_table("%probe_table", begin);
        }
        if self.logs {
            let skip = self.new_label();
            self.put(format_args!("@!%probe_logs bra{} {skip};", self.uniform()));
            self.take_chunk();
            self.put("mov.u32 %probe_first, %probe_next;");
            self.append(begin);
            self.put(format_args!("{skip}:"));
        }
    }

    pub fn begin_function(&mut self) {
        self.declare(false);
        self.find_word();
        self.put("ld.shared.u64 %probe_state, [%probe_a];");
        self.restore();
        self.set_predicates();
    }

    /// Puts the address of that word of shared memory in `%probe_a`.
    fn find_word(&mut self) {
        if self.note.is_paired {
            self.put(format_args!(
                "mov.u32 %probe_a, gpu_executor_shared; add.u32 %probe_a, %probe_a, {};",
                header::PROBES
            ));
        } else {
            self.put(format_args!(
                "mov.u32 %probe_a, {}; add.u32 %probe_a, %probe_a, {}; // gpu-executor-start",
                header::PROBES,
                header::START
            ));
        }
    }

    fn declare(&mut self, in_kernel: bool) {
        self.in_kernel = in_kernel;
        KEPT.iter().for_each(|name| self.put(format_args!(".reg .b32 %probe_{name};")));
        self.put(
            ".reg .b32 %probe_a, %probe_b;
            .reg .b64 %probe_state, %probe_time, %probe_at, %probe_base, %probe_pair;
            .reg .pred %probe_if, %probe_logs, %probe_grouped, %probe_lane;",
        );
    }

    fn set_predicates(&mut self) {
        self.parameter("u32", "%probe_a", offset_of!(Probes, blocks));
        self.put("setp.lt.u32 %probe_logs, %probe_block, %probe_a;");
        self.put("mov.u32 %probe_a, %laneid; setp.eq.u32 %probe_lane, %probe_a, 0;");
        if self.has_roles() {
            self.put(format!("setp.lt.u32 %probe_grouped, %probe_warp, {};", self.note.grouped_warps));
        } else {
            // The first thread stands for the block.
            self.put("setp.eq.and.u32 %probe_logs, %probe_warp, 0, %probe_logs;");
        }
    }

    fn make_block(&mut self) {
        self.find_word();
        self.put(format_args!(
            ".local .align 8 .b8 probe_block[{}];
            mov.u64 %probe_state, probe_block; st.shared.u64 [%probe_a], %probe_state;",
            REGISTERS + KEPT.len() * 4
        ));
        for offset in (0..REGISTERS).step_by(8) {
            self.parameter("u64", "%probe_at", offset);
            self.put(format_args!("st.local.u64 [%probe_state+{offset}], %probe_at;"));
        }
    }

    /// Before a call, or a return.
    pub fn save(&mut self) {
        for (name, offset) in KEPT.iter().zip((REGISTERS..).step_by(4)) {
            self.put(format_args!("st.local.u32 [%probe_state+{offset}], %probe_{name};"));
        }
    }

    pub fn restore(&mut self) {
        for (name, offset) in KEPT.iter().zip((REGISTERS..).step_by(4)) {
            self.put(format_args!("ld.local.u32 %probe_{name}, [%probe_state+{offset}];"));
        }
    }

    /// Loads a field of the `Probes`, or the address of the control record.
    fn parameter(&mut self, kind: &str, to: &str, offset: usize) {
        let name = &self.name;
        self.put(match (self.in_kernel, offset) {
            (false, _) => format!("ld.local.{kind} {to}, [%probe_state+{offset}];"),
            (true, CONTROL) => format!(
                "{{ .reg .b32 low, high; ld.param.u32 low, [{name}_param_0]; ld.param.u32 high, [{name}_param_0+4];
                mov.b64 {to}, {{low, high}}; }}"
            ),
            (true, _) => format!("ld.param.{kind} {to}, [probes+{offset}];"),
        });
    }

    pub fn jump_to_end(&mut self, exit: &Instruction) {
        let jump =
            Instruction { opcode: "bra".into(), operands: vec!["$L__probe_end".into()], ..exit.clone() };
        self.out.push(Statement::Instruction(jump));
    }

    /// Where a warp goes that has seen an abort. Nothing falls into it.
    pub fn abort(&mut self) {
        if !self.watches {
            return;
        }
        let (wait, leave) = (self.wait(), self.note.leave.clone());
        // It may be in the middle of filling a stage, whose copies no barrier will tell of.
        self.put(format_args!("$L__probe_abort: {wait} nanosleep.u32 100000;"));
        self.vote(true);
        self.put(format_args!("$L__probe_leave: {wait}"));
        if self.in_kernel {
            self.put(format_args!("bra {TAIL}{leave};"));
        } else {
            self.save();
            self.put(format_args!("call.uni {leave}, (); exit;"));
        }
    }

    fn wait(&self) -> &'static str {
        if self.multiplies && self.in_kernel { "wgmma.wait_group.sync.aligned 0;" } else { "" }
    }

    /// Gives the function's new body.
    pub fn end(&mut self) -> Vec<Statement> {
        self.put(format_args!("$L__probe_end: {}", self.wait()));
        let end = ["0", "0", &tag(Kind::End), "0"];
        if self.keeps_tables() {
            self.write_table("%probe_table", end);
        }
        if self.logs {
            self.log(end);
        }
        self.put("exit;");
        std::mem::take(&mut self.out)
    }

    pub fn protect(&mut self, is_on: &str) {
        self.put(format_args!("mov.u32 %probe_protected, {is_on};"));
        if is_on == "0" {
            // The head of a loop around it may well lie inside.
            self.look_for_abort();
        }
    }

    pub fn read_depth(&mut self, to: &str) {
        self.put(format_args!("mov.u32 {to}, %probe_detail;"));
    }

    pub fn probe(&mut self, operands: &[String]) {
        let mut words = operands.iter().map(String::as_str);
        let [place, is_logged, text, object, tag, value] = [(); 6].map(|()| words.next().unwrap_or("0"));
        let place = place.parse().unwrap_or(slot::NONE);
        if place == slot::NAME || place == slot::RESUME {
            self.put(format_args!("mov.u32 %probe_task, {value}; mov.u32 %probe_detail, {};", slot::DETAIL));
        }
        if place == slot::REWIND {
            self.put(format_args!("mov.u32 %probe_detail, {value};"));
        }
        self.put(format_args!(
            "{{ .reg .b32 tag; mad.lo.u32 tag, %probe_task, {}, {tag};",
            1 << Record::TASK
        ));
        if self.keeps_tables() && place != slot::NONE {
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
        let (per_task, hold, count) = (slot::PER_TASK, slot::HOLD, slot::COUNT);
        self.put(match place {
            slot::HOLD => format!(
                "cvt.u32.u64 %probe_a, {object}; shr.u32 %probe_a, %probe_a, 4;
                mad.lo.u32 %probe_a, %probe_task, {}, %probe_a;
                rem.u32 %probe_a, %probe_a, {hold}; add.u32 %probe_a, %probe_a, {hold};",
                slot::SPREAD
            ),
            slot::DETAIL => format!(
                "min.u32 %probe_a, %probe_detail, {}; add.u32 %probe_detail, %probe_a, 1;
                mad.lo.u32 %probe_a, %probe_task, {per_task}, %probe_a;",
                per_task - 1
            ),
            slot::REWIND => format!(
                "min.u32 %probe_a, %probe_detail, {}; mad.lo.u32 %probe_a, %probe_task, {per_task}, %probe_a;",
                per_task - 1
            ),
            slot::ROLE => {
                format!("min.u32 %probe_a, %probe_role, {}; add.u32 %probe_role, %probe_a, 1;", count - 1)
            }
            _ => format!("mad.lo.u32 %probe_a, %probe_task, {per_task}, {place};"),
        });
        self.parameter("u32", "%probe_b", PROCESSORS);
        self.put(format_args!(
            "mad.lo.u32 %probe_a, %probe_table, {count}, %probe_a;
            mad.lo.u32 %probe_a, %probe_b, {TABLES_PER_PROCESSOR}, %probe_a;"
        ));
    }

    fn write_table(&mut self, index: &str, fields: Fields) {
        self.write(TABLES, index, "%clock64", fields);
    }

    fn append(&mut self, fields: Fields) {
        self.write(LOG, "%probe_next", "%globaltimer", fields);
        self.put("add.u32 %probe_next, %probe_next, 1;");
    }

    fn write(&mut self, base: usize, index: &str, clock: &str, [text, object, tag, value]: Fields) {
        self.parameter("u64", "%probe_base", base);
        self.put(format_args!(
            "mad.wide.u32 %probe_at, {index}, {}, %probe_base; mov.u64 %probe_time, {clock};
            {{ .reg .b32 low, high; mov.b32 low, {tag}; mov.b32 high, {value}; mov.b64 %probe_pair, {{low, high}}; }}
            @%probe_lane st.volatile.global.v2.b64 [%probe_at], {{%probe_time, {text}}};
            @%probe_lane st.volatile.global.v2.b64 [%probe_at+16], {{{object}, %probe_pair}};",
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
        self.append(["0", "0", &tag(Kind::Chunk), "%probe_first"]);
        self.put(format_args!("{has_room}:"));
        self.append(fields);
        self.put(format_args!("{skip}:"));
    }

    /// No lane is left out of the atomic operation, which would make ptxas doubt that the warp is converged.
    fn take_chunk(&mut self) {
        self.parameter("u64", "%probe_base", LOG);
        self.put(
            "selp.u32 %probe_a, 1, 0, %probe_lane;
            atom.relaxed.gpu.global.add.u32 %probe_a, [%probe_base], %probe_a;",
        );
        if self.has_roles() {
            self.put("shfl.sync.idx.b32 %probe_a, %probe_a, 0, 31, -1;");
        }
        self.parameter("u32", "%probe_b", offset_of!(Probes, chunks));
        self.put(format_args!(
            "add.u32 %probe_a, %probe_a, 1; min.u32 %probe_a, %probe_a, %probe_b;
            mul.lo.u32 %probe_next, %probe_a, {CHUNK};"
        ));
    }

    /// The vote of a warpgroup, at which all its warps leave if one `ends`.
    pub fn vote(&mut self, ends: bool) {
        if !self.watches || self.note.grouped_warps == 0 {
            return;
        }
        let skip = self.new_label();
        self.put(format_args!(
            "@!%probe_grouped bra.uni {skip};
            shr.u32 %probe_a, %probe_warp, 2; add.u32 %probe_a, %probe_a, 1; setp.eq.u32 %probe_if, 1, {};
            bar.red.or.pred %probe_if, %probe_a, 128, %probe_if;
            @%probe_if bra.uni $L__probe_leave;
            {skip}:",
            u32::from(ends)
        ));
    }

    /// The clock and not a count says when, so that lanes agree again after they have been apart. Those that see an
    /// abort and cannot end yet look again at their next loop.
    ///
    /// Thousands of warps that asked the host would do little else. So the first to look in a while asks, and the
    /// rest only if the last answer was yes.
    pub fn look_for_abort(&mut self) {
        if !self.watches {
            return;
        }
        let skip = self.new_label();
        self.put(format_args!(
            "mov.u32 %probe_a, %clock; shr.u32 %probe_a, %probe_a, {LOOK_BITS};
            setp.eq.u32 %probe_if, %probe_a, %probe_epoch; @%probe_if bra {skip};
            mov.u32 %probe_epoch, %probe_a;
            {{ .reg .b32 old;
            mov.u64 %probe_time, %globaltimer; shr.u64 %probe_time, %probe_time, {ASK_BITS}; cvt.u32.u64 %probe_a, %probe_time;
            activemask.b32 %probe_b; elect.sync _|%probe_if, %probe_b; mov.u32 old, %probe_a;
            @%probe_if atom.relaxed.gpu.global.exch.b32 old, [probe_asked], %probe_a;
            setp.ne.u32 %probe_if, old, %probe_a; ld.relaxed.gpu.global.u32 old, [probe_heard];
            setp.ne.or.u32 %probe_if, old, 0, %probe_if; vote.sync.any.pred %probe_if, %probe_if, %probe_b; }}
            @!%probe_if bra {skip};"
        ));
        self.parameter("u64", "%probe_at", CONTROL);
        self.put(format_args!(
            "ld.relaxed.sys.global.u32 %probe_a, [%probe_at+{}]; setp.ne.u32 %probe_if, %probe_a, 0;
            st.relaxed.gpu.global.u32 [probe_heard], %probe_a; @%probe_if mov.u32 %probe_epoch, -1;
            setp.eq.and.u32 %probe_if, %probe_protected, 0, %probe_if;",
            control::ABORT * 4
        ));
        if self.has_roles() {
            self.put(
                "activemask.b32 %probe_b; vote.sync.all.pred %probe_if, %probe_if, %probe_b;
                setp.eq.and.u32 %probe_if, %probe_b, -1, %probe_if;",
            );
        }
        self.put(format_args!(
            "@%probe_if bra $L__probe_abort;
            setp.eq.u32 %probe_if, %probe_a, {}; @%probe_if trap;
            {skip}:",
            control::TRAP
        ));
    }

    fn new_label(&mut self) -> String {
        self.labels += 1;
        format!("$L__probe_{}", self.labels)
    }

    fn has_roles(&self) -> bool {
        self.note.threads > 0
    }

    fn keeps_tables(&self) -> bool {
        self.watches && self.has_roles()
    }

    /// What a branch of a task may promise, and one of a thread may not.
    fn uniform(&self) -> &'static str {
        if self.has_roles() { ".uni" } else { "" }
    }
}

fn tag(kind: Kind) -> String {
    (kind as u32).to_string()
}
