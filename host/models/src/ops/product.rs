//! Runs a product: repacks its operands if it must, and launches the passes of its plan.

use std::ops::Range;

use gpu_executor::{ColumnMajor, EitherOrder, Element, Float, Kernel, Matrix, Message, Output};
use gpu_host::{
    Argument, AutoGrid, Buffer, Device, DeviceOp, Layout, Result, Sequence, Window, sequence, value,
};
use gpu_kernels::gemm::Schedule;
use gpu_kernels::gemm::repack::repack_instances;

use crate::parts::add_parts;
use crate::planner::{self, Family, Gpu, Instance, Pass, Problem};

/// The most that the repacked rows of one operand take at a time.
const PANEL_BYTES: usize = 256 << 20;

pub type Read<'a, T> = Window<&'a Buffer<T>>;
pub type Write<'a, T> = Window<&'a mut Buffer<T>>;

/// A GEMM from `T` to `U`, with factors of type `F`.
pub type GemmKernel<T, U, F> = Kernel<(Matrix<T>, Matrix<T>, Output<U>, F, Schedule)>;

/// For the planner.
pub fn listed<T: Element, U: Float, F>(kernels: &[GemmKernel<T, U, F>]) -> Vec<Instance> {
    Vec::from_iter(kernels.iter().enumerate().map(|(index, kernel)| Instance {
        index,
        tile: ["M", "N", "K"].map(|side| kernel.constant(side)),
        // The tensor cores cannot transpose bytes.
        transposed: ["A", "B"].map(|operand| size_of::<T>() > 1 && kernel.has_type::<ColumnMajor>(operand)),
        is_paired: kernel.constant::<u32>("PAIRED") == 1,
        shared_bytes: kernel.shared_bytes() as usize,
    }))
}

/// A, or the transpose of B: a row for each of C's rows or columns, along which the sum goes.
#[derive(Clone)]
pub struct Operand<'a, T> {
    pub window: Read<'a, T>,
    /// Whether those rows lie in memory as columns.
    pub is_transposed: bool,
}

impl<T: Element> Operand<'_, T> {
    pub fn shape(&self) -> (usize, usize) {
        let (rows, columns) = self.window.shape();
        if self.is_transposed { (columns, rows) } else { (rows, columns) }
    }

    /// Some of its rows.
    fn part(&self, rows: Range<usize>) -> Result<Self> {
        let terms = 0..self.shape().1;
        let (rows, columns) = if self.is_transposed { (terms, rows) } else { (rows, terms) };
        Ok(Self { window: self.window.window(rows, columns)?, ..*self })
    }

    /// How many of its rows are repacked at a time, if TMA cannot address them and a tile's rows fit in a panel.
    fn panel(&self) -> Option<usize> {
        let rows =
            PANEL_BYTES.checked_div((self.shape().1 * size_of::<T>()).next_multiple_of(128))? / 256 * 256;
        (self.window.alignment() < 16 && rows > 0).then_some(rows)
    }
}

/// `C = A * B^T`, with factors of type `F`.
pub struct Product<'a, T: Element, U: Float, F, G> {
    pub device: Device,
    pub operands: [Operand<'a, T>; 2],
    pub c: Write<'a, U>,
    pub beta: f32,
    /// Gives the factors for these rows and columns, with this factor of what the output holds.
    pub factors: G,
    /// A name for its kernels. For types of one size, those of one name differ in nothing else.
    pub kind: &'static str,
    /// The kernels that write C, and those that write the parts of a split K.
    pub whole: fn() -> Vec<GemmKernel<T, U, F>>,
    pub split: fn() -> Vec<GemmKernel<T, f32, F>>,
}

impl<'a, T, U, F, G, H> Product<'a, T, U, F, G>
where
    T: Element + Send + Sync,
    U: Float + Send + Sync,
    F: Message,
    G: Fn([Range<usize>; 2], f32) -> Result<H> + Send + Sync + 'a,
    H: Argument<F::Wire> + Send,
{
    /// Without a `pass`, the planner chooses.
    pub fn run(mut self, pass: Option<Pass>) -> DeviceOp<'a, ()> {
        sequence(move |steps| {
            Box::pin(async move {
                let [rows, columns] = self.operands.each_ref().map(|operand| {
                    let (rows, panel) = (operand.shape().0, operand.panel().unwrap_or(usize::MAX));
                    Vec::from_iter(
                        (0..rows).step_by(panel).map(|first| first..rows.min(first.saturating_add(panel))),
                    )
                });
                for rows in rows {
                    for columns in &columns {
                        self.run_panel(steps, [rows.clone(), columns.clone()], pass.as_ref()).await?;
                    }
                }
                Ok(())
            })
        })
    }

    /// Every pass that the planner weighs for the whole of C, from its first choice on.
    pub fn passes(&self) -> Vec<Pass> {
        let problem @ Problem { shape: [m, n, _], .. } = self.problem(&self.operands);
        if m * n == 0
            || self
                .operands
                .iter()
                .any(|operand| operand.panel().is_some_and(|panel| panel < operand.shape().0))
        {
            return Vec::new();
        }
        self.family().ranked(Gpu::of(&self.device), problem, [0..m, 0..n])
    }

    fn family(&self) -> Family {
        Family { whole: listed(&(self.whole)()), split: listed(&(self.split)()) }
    }

    fn problem(&self, [a, b]: &[Operand<T>; 2]) -> Problem {
        Problem {
            shape: [a.shape().0, b.shape().0, a.shape().1],
            transposed: [a.is_transposed, b.is_transposed],
            element_bytes: [size_of::<T>(), size_of::<U>()],
            alignments: [a.window.alignment(), b.window.alignment()],
        }
    }

    async fn run_panel(
        &mut self,
        steps: &mut Sequence<'_>,
        [rows, columns]: [Range<usize>; 2],
        pass: Option<&Pass>,
    ) -> Result<()> {
        let copies;
        let mut operands = [self.operands[0].part(rows.clone())?, self.operands[1].part(columns.clone())?];
        let repacks = operands.each_ref().map(|operand| operand.panel().is_some());
        if repacks.contains(&true) {
            let room = |side: usize| {
                let (rows, columns) = if repacks[side] { operands[side].window.shape() } else { (0, 0) };
                self.device.workspace(Layout::new(rows, columns).padded_to_lines())
            };
            let (mut a, mut b) = (steps.run(room(0)).await?, steps.run(room(1)).await?);
            let inputs = (operands[0].window.clone(), operands[1].window.clone(), &mut a, &mut b);
            steps.run(self.device.launch(repack_instances::<T>()[0], AutoGrid, inputs)).await?;
            copies = [a, b];
            for side in (0..2).filter(|&side| repacks[side]) {
                operands[side].window = (&copies[side]).into();
            }
        }
        let plan = match pass {
            Some(pass) => [pass.clone()].into(),
            None => {
                planner::plan(Gpu::of(&self.device), self.problem(&operands), self.kind, || self.family())
            }
        };
        for pass in &*plan {
            self.run_pass(steps, pass, &operands, [rows.start, columns.start]).await?;
        }
        Ok(())
    }

    /// The operands are those of a panel, whose `corner` lies so far into C.
    async fn run_pass(
        &mut self,
        steps: &mut Sequence<'_>,
        pass: &Pass,
        [a, b]: &[Operand<'_, T>; 2],
        corner: [usize; 2],
    ) -> Result<()> {
        let schedule = Schedule {
            order: if pass.is_swapped { EitherOrder::ColumnMajor } else { EitherOrder::RowMajor },
            pairing: pass.pairing,
            tiles: pass.tiles().map(|tiles| tiles as u32),
            slices: pass.slices(a.shape().1) as u32,
            streams: pass.streams(),
        };
        let [a, b] = pass.turned([a.part(pass.rows.clone())?.window, b.part(pass.columns.clone())?.window]);
        let place = [(&pass.rows, corner[0]), (&pass.columns, corner[1])]
            .map(|(side, first)| first + side.start..first + side.end);
        let (c, device, blocks) =
            (self.c.window_mut(place[0].clone(), place[1].clone())?, &self.device, pass.blocks as u32);
        if pass.parts == 1 {
            let inputs = (a, b, c, (self.factors)(place, self.beta)?, schedule);
            return steps
                .run(device.launch((self.whole)()[pass.instance.index], blocks, value(inputs)))
                .await
                .map(drop);
        }
        let mut parts =
            steps.run(device.workspace(Layout::new(pass.rows.len(), pass.parts * pass.width()))).await?;
        let inputs = (a, b, &mut parts, (self.factors)(place, 0.0)?, schedule);
        steps.run(device.launch((self.split)()[pass.instance.index], blocks, value(inputs))).await?;
        steps.run(add_parts(device, (&parts, pass.width()), self.beta, c)).await
    }
}
