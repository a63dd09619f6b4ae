//! No wake is lost, no task is polled for nothing, and none starves.

use anyhow::{Result, ensure};
use fastrand::Rng;
use gpu_host::{Device, Error};
use gpu_test_kernels::wakes::{
    CROWD, TURNS, crowd, fair_turns, pulses, spins, stale_waker, stale_watch, urgent_turns,
};

use crate::harness::{abort_soon, notes, tests};

tests! {
    many_tasks_wait_for_one_event_in_two_polls_each: 24,
    a_wake_just_before_a_reset_is_not_lost: 48,
    an_old_waker_costs_at_most_one_poll: 8,
    an_aborted_tasks_wait_does_not_reach_the_next_in_its_slot: 48,
    tasks_that_always_wake_themselves_can_be_aborted: 2,
    ready_tasks_take_turns: 8,
    an_urgent_task_waits_for_one_other_and_starves_none: 8,
}

async fn many_tasks_wait_for_one_event_in_two_polls_each(device: Device, _: Rng) -> Result<()> {
    let polls = notes!(device, crowd(), CROWD as usize);
    ensure!(polls == [2; CROWD as usize], "{polls:?}");
    Ok(())
}

async fn a_wake_just_before_a_reset_is_not_lost(device: Device, _: Rng) -> Result<()> {
    let rounds = if device.is_simulated() { 20 } else { 5000 };
    ensure!(notes!(device, pulses(), 1, rounds) == [2 * rounds]);
    Ok(())
}

async fn an_old_waker_costs_at_most_one_poll(device: Device, _: Rng) -> Result<()> {
    let polls = notes!(device, stale_waker(), 2);
    ensure!(polls == [1, 3], "{polls:?}");
    Ok(())
}

async fn an_aborted_tasks_wait_does_not_reach_the_next_in_its_slot(device: Device, _: Rng) -> Result<()> {
    let found = notes!(device, stale_watch(), 2);
    ensure!(found == [1, 2], "{found:?}");
    Ok(())
}

async fn tasks_that_always_wake_themselves_can_be_aborted(device: Device, _: Rng) -> Result<()> {
    ensure!(abort_soon(&device, device.launch(spins(), 2, ())).await == Err(Error::Aborted));
    Ok(())
}

async fn ready_tasks_take_turns(device: Device, _: Rng) -> Result<()> {
    let turns = notes!(device, fair_turns(), 5);
    ensure!(turns == [4, TURNS + 1, TURNS + 1, TURNS, TURNS], "{turns:?}");
    Ok(())
}

async fn an_urgent_task_waits_for_one_other_and_starves_none(device: Device, _: Rng) -> Result<()> {
    let turns = notes!(device, urgent_turns(), 5);
    ensure!(turns[0] == 1 && turns[1..].iter().all(|turns| turns.abs_diff(TURNS / 4) <= 1), "{turns:?}");
    Ok(())
}
