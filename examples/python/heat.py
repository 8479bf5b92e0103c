"""Solves the heat equation on a periodic plate, and overlaps the halo exchange with the work.

    mpiexec -n 4 python heat.py [--size N] [--steps N] [--picture FILE]

Each process owns a block of the plate, with one layer of ghost cells around it. A step multiplies
each Fourier mode by a known factor, so pid 0 can check every cell of the result.

It shows a progress bar if tqdm is installed, and draws the plate if Matplotlib is.
"""

import argparse
import sys
from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

import rdma4py

RATE = 0.2  # diffusivity * time step / spacing**2; stable up to 1/4
TOLERANCE = 1e-10

# Each holds one side of a block's outermost cells, with their neighbours.
EDGES = (np.s_[:3, :], np.s_[-3:, :], np.s_[:, :3], np.s_[:, -3:])
INTERIOR = np.s_[1:-1, 1:-1]

Plate = NDArray[np.float64]


def first_temperature(size: int, rows: slice, columns: slice) -> Plate:
    """A part of a cold plate with a hot ring, and a warm bar along one edge."""
    positions = (np.arange(size) + 0.5) / size
    y, x = positions[rows, np.newaxis], positions[columns]
    ring = abs(np.hypot(x - 0.58, y - 0.5) - 0.25) < 0.06
    bar = (x < 0.12) & (abs(y - 0.4) < 0.3)
    return np.where(ring, 1.0, np.where(bar, 0.7, 0.0))


def diffuse(u: Plate, new: Plate) -> None:
    """One step, for all cells but the outermost."""
    around = u[:-2, 1:-1] + u[2:, 1:-1] + u[1:-1, :-2] + u[1:-1, 2:]
    new[INTERIOR] = (1 - 4 * RATE) * u[INTERIOR] + RATE * around


def solve(ctx: rdma4py.Context, grid: rdma4py.Grid, steps: Iterable[int]) -> Plate:
    """This process's block after the steps."""
    u, new = grid.zeros(ghosts=1), grid.zeros(ghosts=1)
    u[INTERIOR] = first_temperature(grid.shape[0], *grid.block())
    with ctx.halo_create(grid, u, ghosts=1, star=True) as halo:
        for _ in steps:
            with halo.overlap(u):  # the ghosts travel while we do the cells that need none
                diffuse(u[INTERIOR], new[INTERIOR])
            for edge in EDGES:
                diffuse(u[edge], new[edge])
            u, new = new, u
    return u[INTERIOR]


def gather(ctx: rdma4py.Context, grid: rdma4py.Grid, block: Plate) -> Plate | None:
    """The whole plate on pid 0, and None elsewhere."""
    ctx.send(block, 0)
    ctx.fence()
    if ctx.pid != 0:
        return None
    plate = np.zeros(grid.shape)
    for message in ctx.inbox(float):
        plate[grid.block(message.pid)].flat[:] = message.data
    return plate


def solve_by_fft(start: Plate, nsteps: int) -> Plate:
    decay = 4 * RATE * np.sin(np.pi * np.fft.fftfreq(len(start))) ** 2
    factor = 1 - np.add.outer(decay, decay)
    return np.real(np.fft.ifft2(np.fft.fft2(start) * factor**nsteps))


def with_progress_bar(steps: Iterable[int]) -> Iterable[int]:
    try:
        from tqdm import tqdm
    except ImportError:
        return steps
    bar: Iterable[int] = tqdm(steps, unit="step", ncols=80)
    return bar


def draw(plates: dict[str, Plate], path: str) -> None:
    try:
        from matplotlib.figure import Figure
    except ImportError:
        print("no picture, as Matplotlib is not installed")
        return
    figure = Figure(figsize=(9, 4.2), layout="constrained")
    for place, (title, plate) in enumerate(plates.items(), start=1):
        axes = figure.add_subplot(1, len(plates), place, title=title)
        image = axes.imshow(plate, cmap="inferno", vmin=0, vmax=1, origin="lower")
    figure.colorbar(image, label="temperature")
    try:
        figure.savefig(path)
    except (OSError, ValueError) as error:
        sys.exit(f"cannot write {path}: {error}")
    print(f"the picture is in {path}")


def main() -> None:
    parser = argparse.ArgumentParser(description="Solves the heat equation on a periodic plate.")
    parser.add_argument("--size", type=int, default=256, help="cells a side (default: %(default)s)")
    parser.add_argument("--steps", type=int, default=800, help="(default: %(default)s)")
    parser.add_argument("--picture", default="heat.png", help="(default: %(default)s)")
    args = parser.parse_args()
    if args.size < 1 or args.steps < 0:
        parser.error("--size must be at least 1, and --steps at least 0")

    with rdma4py.Context() as ctx:
        grid = ctx.grid((args.size, args.size), periodic=True)
        steps = range(args.steps)
        block = solve(ctx, grid, with_progress_bar(steps) if ctx.pid == 0 else steps)
        plate = gather(ctx, grid, block)
    if plate is None:
        return

    print(f"{args.steps} steps on {grid.shape} cells, in {grid.procs} blocks")
    start = first_temperature(args.size, slice(None), slice(None))
    error = abs(plate - solve_by_fft(start, args.steps)).max()
    if not error < TOLERANCE:
        sys.exit(f"WRONG: a cell differs from the exact solution by {error:.1e}")
    print(f"correct with nprocs = {ctx.nprocs}: the exact solution differs by {error:.1e}")
    draw({"at the start": start, f"after {args.steps} steps": plate}, args.picture)


if __name__ == "__main__":
    main()
