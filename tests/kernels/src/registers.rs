//! Register tiles and pieces, in the forms that the everyday kernels do not use.

use gpu_executor::{
    ByRows, ByTiles, Contiguous, DenseTile, Element, F8E4M3, F8E5M2, Group, Indexed, Matrix, Output, Region,
    Share, SharedArray, Slice, Warp, Warpgroup, kernel,
};

/// Does one thing to a tile, as `step` says. A value for each row, or each column, or for all is written everywhere.
#[kernel(G = Warp, ROWS = 11, N = 32)]
#[kernel(G = Warpgroup, ROWS = 2, N = 1024)]
pub async fn steps<G: Group, const ROWS: u32, const N: u32>(
    group: G,
    #[shape(m <= ROWS, n <= N)] x: Matrix<i32>,
    #[shape(m, n)] y: Output<i32, ByRows<N, ROWS>>,
    step: u32,
) {
    for piece in y.pieces(group) {
        let x = x.load(piece.region());
        let zeros = x.map(|_| 0);
        piece.store(match step {
            0 => x.scan_rows(|a, b| a + b),
            1 => x.scan_columns(|a, b| a + b),
            2 => zeros + x.row_maxima(),
            3 => zeros + x.column_sums(),
            4 => zeros + x.row_argmax().map(|(_, column)| column as i32),
            5 => zeros + x.reduce_columns(|_, value| value, i32::max),
            6 => zeros + x.max(),
            _ => x.padded(0).butterfly::<16>().butterfly::<2>().butterfly::<1>(),
        });
    }
}

/// Converts each value.
#[kernel(X = f32, Y = [F8E4M3, F8E5M2])]
#[kernel(X = [F8E4M3, F8E5M2], Y = f32)]
#[kernel(X = [i32, i8], Y = i8)]
#[kernel(X = i8, Y = [i16, i32])]
pub async fn cast<X: Element, Y: Element<Wide = X::Wide>>(
    warp: Warp,
    #[shape(m, n)] x: Matrix<X>,
    #[shape(m, n)] y: Output<Y, ByTiles<1, 256>>,
) {
    y.pieces(warp).for_each(|run| run.store(x.load(run.region())));
}

/// Copies each row to the one that its index names.
#[kernel]
pub async fn scatter(
    warp: Warp,
    #[shape(m, n <= 8)] x: Matrix<u32>,
    #[shape(m)] indices: Slice<i32>,
    #[shape(_, n)] y: Output<u32, Indexed<ByRows<8>>>,
) {
    for row in (warp.block()..x.rows()).step_by(warp.blocks() as usize) {
        if let Some(piece) = y.pick(warp, indices.at(row)) {
            piece.store(x.load(Region::rows(warp, row)));
        }
    }
}

/// Adds `N` to each value, in place. With `DELAY` it adds one more, and is far slower.
#[kernel(N = 8, DELAY = [true, false])]
#[kernel(N = 64, DELAY = true)]
pub async fn bump<const N: u32, const DELAY: bool>(
    warp: Warp,
    #[shape(_, n <= N)] y: Output<u32, ByRows<N>>,
) {
    for row in y.pieces(warp) {
        (0..if DELAY { 200 } else { 0 }).for_each(|_| row.store(row.load()));
        row.store(row.load() + (N + u32::from(DELAY)));
    }
}

/// Declares no shapes, so the kernel itself finds a row that is too long.
#[kernel]
pub async fn undeclared(warp: Warp, x: Matrix<f32>, y: Output<f32, ByRows<8>>) {
    y.pieces(warp)
        .for_each(|row| row.store(DenseTile::from_fn(warp, |_, _| 1.0) + x.load(row.region()).padded(0.0)));
}

/// Lets padding get where values are, in one of four ways.
#[kernel]
pub async fn leaks_padding(
    warp: Warp,
    x: Matrix<u32>,
    y: Output<u32, ByRows<8, 4>>,
    way: u32,
    #[shared] held: Share<SharedArray<u32, 32, Warp>>,
) {
    let mut held = warp.take(held);
    for piece in y.pieces(warp) {
        let x = x.load(piece.region());
        match way {
            0 => piece.store_column(0, x.row_maxima()),
            1 => piece.store(x.butterfly::<4>()),
            2 => held.fill(x),
            _ => piece.store(x.map(|_| 0).padded(0) + x.reduce_columns(|_, value| value, u32::max)),
        }
        // Lanes have room for 32 such rows, but no closure is told of those.
        piece.store(DenseTile::from_fn(warp, |row, column| held.at(row * 8 + column)));
    }
}

/// Writes the last of each row of `x` to `lasts`, and to all of that row of `y`.
#[kernel]
pub async fn spread_last(
    group: Warpgroup,
    x: Matrix<i16>,
    lasts: Output<i16, ByTiles<1, 1>>,
    y: Output<i16, ByRows<8>>,
) {
    for (last, row) in lasts.pieces(group).zip(y.pieces(group)) {
        let value = x.at(row.region().row(), x.columns() - 1).into();
        last.fill(value);
        row.fill(value);
    }
}

/// Writes the index of the block that gets each element.
#[kernel]
pub async fn owners(
    warp: Warp,
    in_turn: Output<u32, ByTiles<1, 1>>,
    in_shares: Output<u32, Contiguous<ByTiles<1, 1>>>,
    zips: bool,
) {
    let (in_turn, in_shares) = (in_turn.pieces(warp), in_shares.pieces(warp));
    if zips {
        return in_turn.zip(in_shares).for_each(drop);
    }
    in_turn.chain(in_shares).for_each(|piece| piece.fill(warp.block()));
}

/// Sums each 16 of up to 256 values.
#[kernel]
pub async fn sums_of_runs(warp: Warp, x: Slice<u32>, sums: Output<u32, ByRows<16>>, pads: bool) {
    let values = x.load::<256, _>(warp);
    let runs = if pads { values.padded(100) } else { values }.reshape::<16, 16>();
    sums.pieces(warp).for_each(|row| row.store_row(0, runs.row_sums()));
}
