//! GEMM against a float64 reference.

use anyhow::{Context, Result, ensure};
use fastrand::Rng;
use gpu_executor::{bf16, f16};
use gpu_host::{Device, Layout};
use gpu_models::Number;
use gpu_models::ops::{self, Gemm};
use gpu_test_kernels::copies::soil;
use gpu_test_kernels::faults::{gemm_suspending, gemm_with_extras};
use gpu_tests::{random, relative_error, widen};

use crate::harness::{fails_with, tests};

tests! {
    random_shapes_in_every_form: 2,
    sizes_that_break_the_16_byte_rule: 1,
    pipelines_of_every_length_back_to_back: 2,
    every_way_that_the_planner_weighs: 1,
    a_split_sum_repeats_bit_for_bit: 1,
    a_last_wave_is_cut_off: 0,
    operands_are_repacked_in_panels: 0,
    few_rows_or_columns: 2,
    one_vector_times_rows_that_are_not_aligned: 1,
    empty_sides_complete: 1,
    offsets_past_two_billion_elements: 1,
    dirty_shared_memory_changes_nothing: 1,
    both_forms_of_a_multiply_agree: 4,
    shapes_that_do_not_fit_are_refused: 1,
}

const NT: Gemm = Gemm::new().transpose(false, true);

/// Twice the error of rounding the result, or of summing in `f32`.
pub fn tolerance<T: Number>() -> f64 {
    let step = (1..).map(|power| 0.5f32.powi(power)).find(|&step| T::round(1.0 + step).into() == 1.0);
    f64::from(step.unwrap_or(0.0)).max(2e-6)
}

/// Runs one GEMM into a window of a buffer, and checks the window and the canaries around it.
async fn check<T: Number>(
    device: &Device,
    rng: &mut Rng,
    [m, n, k]: [usize; 3],
    options: Gemm,
) -> Result<()> {
    let Gemm { alpha, beta, transpose_a, transpose_b, .. } = options;
    let (a, b) = (random::<T>(rng, m * k), random::<T>(rng, k * n));
    let mut layout = |(rows, columns), swap| {
        let layout = if swap { Layout::new(columns, rows) } else { Layout::new(rows, columns) };
        if rng.bool() { layout.padded() } else { layout }
    };
    let (on_a, on_b) = (layout((m, k), transpose_a), layout((k, n), transpose_b));
    let (on_a, on_b) = (device.upload(on_a, &a).await?, device.upload(on_b, &b).await?);

    let (left, stride) = (*rng.choice(&[0, 8, 1]).unwrap_or(&0), (n + 16).next_multiple_of(8));
    let inside =
        |index: &usize| (1..=m).contains(&(index / stride)) && (left..left + n).contains(&(index % stride));
    let mut before = random::<T>(rng, (m + 2) * stride);
    if beta == 0.0 {
        (0..before.len()).filter(inside).for_each(|index| before[index] = T::round(f32::NAN));
    }
    let mut c = device.upload((m + 2, stride), &before).await?;
    ops::gemm(device, &on_a, &on_b, c.window_mut(1..m + 1, left..left + n)?, options)?.await?;
    let after = c.to_host_vec().await?;

    let (a, b, before) = (widen(&a), widen(&b), widen(&before));
    let element = |index: usize| {
        let (row, column) = (index / stride - 1, index % stride - left);
        let a = |i| a[if transpose_a { i * m + row } else { row * k + i }];
        let b = |i| b[if transpose_b { column * k + i } else { i * n + column }];
        let old = if beta == 0.0 { 0.0 } else { f64::from(beta) * before[index] };
        f64::from(alpha) * (0..k).map(|i| a(i) * b(i)).sum::<f64>() + old
    };
    let (window, canaries): (Vec<_>, Vec<_>) = (0..after.len()).partition(inside);
    let actual: Vec<_> = window.iter().map(|&index| after[index]).collect();
    let error = relative_error(&actual, &window.into_iter().map(element).collect::<Vec<_>>());
    let case = format!("{m} x {n} x {k} in {}, {options:?}", std::any::type_name::<T>());
    ensure!(error <= tolerance::<T>(), "{case}: the error is {error:e}");
    ensure!(
        canaries.iter().all(|&index| f64::from(after[index].into()) == before[index]),
        "{case}: a canary died"
    );
    Ok(())
}

async fn check_each_type(device: &Device, rng: &mut Rng, shape: [usize; 3], options: Gemm) -> Result<()> {
    check::<bf16>(device, rng, shape, options).await?;
    check::<f16>(device, rng, shape, options).await?;
    check::<f32>(device, rng, shape, options).await
}

async fn random_shapes_in_every_form(device: Device, mut rng: Rng) -> Result<()> {
    let (rounds, longest) = if device.is_simulated() { (8, 300) } else { (32, 600) };
    for round in 0..rounds {
        let shape = [(); 3].map(|()| rng.usize(1..longest).next_multiple_of(if rng.bool() { 8 } else { 1 }));
        let (alpha, beta) = if round & 4 == 0 { (1.0, 0.0) } else { (-1.5, 0.75) };
        let options = Gemm::new().scale(alpha, beta).transpose(round & 1 != 0, round & 2 != 0);
        check_each_type(&device, &mut rng, shape, options).await?;
    }
    Ok(())
}

async fn sizes_that_break_the_16_byte_rule(device: Device, mut rng: Rng) -> Result<()> {
    for shape in [[1, 1, 1], [3, 250, 511], [65, 252, 250], [129, 257, 7]] {
        check_each_type(&device, &mut rng, shape, NT).await?;
    }
    Ok(())
}

async fn pipelines_of_every_length_back_to_back(device: Device, mut rng: Rng) -> Result<()> {
    // Several tiles for each block, and from one step to twice the ring and one more.
    let rows = 128 * (2 * device.processors() as usize + 1);
    for steps in 1..=9 {
        check::<bf16>(&device, &mut rng, [rows, 24, 64 * steps], NT).await?;
    }
    Ok(())
}

/// Every edge is ragged. Of the ways that differ only in their parts, it takes the first.
async fn every_way_that_the_planner_weighs(device: Device, mut rng: Rng) -> Result<()> {
    async fn all<T: Number>(device: &Device, rng: &mut Rng, [m, n, k]: [usize; 3]) -> Result<()> {
        let (a, b, old) = (random::<T>(rng, m * k), random::<T>(rng, n * k), random::<T>(rng, m * n));
        let (wide_a, wide_b, wide_old) = (widen(&a), widen(&b), widen(&old));
        let dot = |at: usize| (0..k).map(|i| wide_a[at / n * k + i] * wide_b[at % n * k + i]).sum::<f64>();
        let expected: Vec<f64> = (0..m * n).map(|at| 0.5 * dot(at) - wide_old[at]).collect();
        let upload = |values: &[T], rows, transposed| {
            let flipped = (0..rows * k).map(|at| values[at % rows * k + at / rows]);
            match transposed {
                true => device.upload(Layout::new(k, rows).padded(), flipped.collect::<Vec<_>>()),
                false => device.upload(Layout::new(rows, k).padded(), values.to_vec()),
            }
        };
        for (transpose_a, transpose_b) in [(false, false), (false, true), (true, false), (true, true)] {
            let (a, b) = (upload(&a, m, transpose_a).await?, upload(&b, n, !transpose_b).await?);
            let options = Gemm::new().scale(0.5, -1.0).transpose(transpose_a, transpose_b);
            for number in 0.. {
                let mut c = device.upload(Layout::new(m, n).padded(), &old).await?;
                let Some((way, product)) = ops::gemm_candidate(
                    device,
                    ((&a).into(), (&b).into(), (&mut c).into()),
                    options,
                    number,
                )?
                else {
                    ensure!(number > 0, "no instance fits");
                    break;
                };
                if way.parts <= 2 {
                    product.await?;
                    let error = relative_error(&c.to_host_vec().await?, &expected);
                    ensure!(error <= tolerance::<T>(), "{way:?}: {error:e}");
                }
            }
        }
        Ok(())
    }
    all::<bf16>(&device, &mut rng, [259, 270, 131]).await?;
    all::<f16>(&device, &mut rng, [1, 3, 130]).await?;
    all::<f32>(&device, &mut rng, [130, 70, 65]).await
}

async fn a_split_sum_repeats_bit_for_bit(device: Device, mut rng: Rng) -> Result<()> {
    let shape @ [m, n, k] = [33, 17, 20_001];
    check::<bf16>(&device, &mut rng, [3, 130, k], NT.scale(-1.5, 0.75)).await?;
    check_each_type(&device, &mut rng, shape, Gemm::new().scale(-1.5, 0.75)).await?;
    let (a, b) = (device.randn::<bf16>((m, k), 1).await?, device.randn::<bf16>((n, k), 2).await?);
    let mut results = Vec::new();
    for _ in 0..3 {
        let mut c = device.zeros((m, n)).await?;
        ops::gemm(&device, &a, &b, &mut c, NT)?.await?;
        results.push(c.to_host_vec().await?);
    }
    ensure!(results.iter().all(|result| *result == results[0]), "two runs differ");
    Ok(())
}

/// Each row of A is one row of the identity, so C is known with no sum.
async fn check_large(device: &Device, rng: &mut Rng, [m, n, k]: [usize; 3]) -> Result<()> {
    let (mut a, b) = (vec![bf16::ZERO; m * k], random::<bf16>(rng, n * k));
    let term = |row: usize| row * 7919 % k;
    (0..m).for_each(|row| a[row * k + term(row)] = bf16::ONE);
    let (on_a, on_b) = (device.upload((m, k), a).await?, device.upload((n, k), &b).await?);
    let mut c = device.full((m, n), bf16::NAN).await?;
    ops::gemm(device, &on_a, &on_b, &mut c, NT)?.await?;
    let wrong =
        c.to_host_vec().await?.into_iter().enumerate().position(|(at, x)| x != b[at % n * k + term(at / n)]);
    ensure!(wrong.is_none(), "element {wrong:?} of {m} x {n} x {k} is wrong");
    Ok(())
}

async fn a_last_wave_is_cut_off(device: Device, mut rng: Rng) -> Result<()> {
    check_large(&device, &mut rng, [2817, 3072, 32768]).await?;
    check_large(&device, &mut rng, [3072, 2819, 32768]).await
}

async fn operands_are_repacked_in_panels(device: Device, mut rng: Rng) -> Result<()> {
    check_large(&device, &mut rng, [4300, 9, 32769]).await?;
    check_large(&device, &mut rng, [9, 4300, 32769]).await
}

async fn few_rows_or_columns(device: Device, mut rng: Rng) -> Result<()> {
    let many = 16 * 4 * device.processors() as usize + 5;
    for [few, outputs, k] in [[1, 17, 1], [8, 33, 2048], [9, 16, 2049], [16, 20, 4103], [3, many, 72]] {
        check::<bf16>(&device, &mut rng, [few, outputs, k], NT).await?;
        check::<f16>(&device, &mut rng, [outputs, few, k], NT.scale(-1.5, 0.75)).await?;
    }
    Ok(())
}

/// The lengths reach each share of a block's lanes, and end inside a round of loads and just past one.
async fn one_vector_times_rows_that_are_not_aligned(device: Device, mut rng: Rng) -> Result<()> {
    let many = 16 * device.processors() as usize + 3;
    for [outputs, k] in [[1, 3], [37, 129], [18, 513], [5, 1023], [3, 4099], [many, 1025]] {
        // Each check pads its operands, or does not, at random.
        for (alpha, beta) in [(1.0, 0.0), (-1.5, 0.75), (0.5, -1.0)] {
            check_each_type(&device, &mut rng, [1, outputs, k], NT.scale(alpha, beta)).await?;
            check_each_type(&device, &mut rng, [outputs, 1, k], NT.scale(alpha, beta)).await?;
        }
    }
    Ok(())
}

async fn empty_sides_complete(device: Device, mut rng: Rng) -> Result<()> {
    for shape in [[0, 9, 9], [9, 0, 9], [9, 9, 0], [0, 0, 0], [9, 9, 9]] {
        check_each_type(&device, &mut rng, shape, NT).await?;
        check_each_type(&device, &mut rng, shape, Gemm::new().scale(1.0, 2.0)).await?;
    }
    Ok(())
}

async fn offsets_past_two_billion_elements(device: Device, mut rng: Rng) -> Result<()> {
    // The last rows of this buffer start past element 2^31. They are written, and then read as an operand.
    const ROWS: usize = 2052;
    const STRIDE: usize = 1 << 20;
    let mut huge = device.zeros::<bf16>((ROWS, STRIDE)).await?;
    let identity: Vec<_> = (0..64).map(|index| bf16::round(f32::from(index % 9 == 0))).collect();
    let identity = device.upload((8, 8), &identity).await?;
    // By TMA, and by lanes.
    for left in [8, 17] {
        let values = random::<bf16>(&mut rng, ROWS * 8);
        let (a, mut back) = (device.upload((ROWS, 8), &values).await?, device.zeros((ROWS, 8)).await?);
        ops::gemm(&device, &a, &identity, huge.window_mut(0..ROWS, left..left + 8)?, NT)?.await?;
        let mut last_row = vec![bf16::ZERO; STRIDE];
        huge.read(ROWS - 1, &mut last_row).await?;
        ensure!(values.ends_with(&last_row[left..left + 8]), "the last row is wrong, from column {left}");
        ops::gemm(&device, huge.window(0..ROWS, left..left + 8)?, &identity, &mut back, NT)?.await?;
        ensure!(back.to_host_vec().await? == values, "the rows read back wrong, from column {left}");
    }
    Ok(())
}

async fn dirty_shared_memory_changes_nothing(device: Device, mut rng: Rng) -> Result<()> {
    let ones = device.upload((64, 64), [u32::MAX; 64 * 64]).await?;
    for shape in [[70, 300, 33], [5, 5, 0]] {
        device.launch(soil(), device.processors(), (&ones,)).await?;
        check::<bf16>(&device, &mut rng, shape, NT).await.context("after a kernel that left ones")?;
    }
    device.launch(soil(), device.processors(), (&ones,)).await?;
    crate::mlp::check(&device, &mut rng, 70, &[33, 70, 5]).await
}

async fn both_forms_of_a_multiply_agree(device: Device, mut rng: Rng) -> Result<()> {
    let a = device.upload((100, 400), random::<bf16>(&mut rng, 100 * 400)).await?;
    let b = device.upload((200, 400), random::<bf16>(&mut rng, 200 * 400)).await?;
    let mut c = device.zeros((100, 200)).await?;
    ops::gemm(&device, &a, &b, &mut c, NT)?.await?;
    let output = device.capture_output();
    for kernel in [gemm_with_extras(), gemm_suspending()] {
        let mut other = device.zeros((100, 200)).await?;
        device.launch(kernel, 1, (&a, &b, &mut other, 7)).await?;
        ensure!(other.to_host_vec().await? == c.to_host_vec().await?);
        let mut lines: Vec<_> = output.try_iter().collect();
        lines.sort();
        ensure!(lines == ["part 0 has reached step 7", "part 1 has reached step 7"], "{lines:?}");
    }
    Ok(())
}

async fn shapes_that_do_not_fit_are_refused(device: Device, _: Rng) -> Result<()> {
    let (a, mut c) = (device.zeros::<f32>((2, 3)).await?, device.zeros((2, 2)).await?);
    fails_with(ops::gemm(&device, &a, &a, &mut c, Gemm::default()), "2 x 3 times 2 x 3 does not give 2 x 2")?;
    fails_with(ops::matvec(&device, &a, &a, &mut c), "takes x of (1, 3)")?;
    fails_with(
        ops::bias_activation(&device, &a, &a, gpu_models::Activation::Relu, &mut c),
        "a bias of (1, 3)",
    )
}
