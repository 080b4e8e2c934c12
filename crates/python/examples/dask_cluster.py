"""Casts and maxima for an array that outgrows one machine. Each Dask worker runs narrowcast on its own blocks."""

from functools import partial

import dask.array as da
import numpy as np
from dask.distributed import Client, LocalCluster

import narrowcast as nc


def cast(x: da.Array, to: str) -> da.Array:
    return x.map_blocks(nc.cast, to, meta=np.empty((0,) * x.ndim, to))


def reduce_max(x: da.Array, axis: int) -> da.Array:
    """A maximum is exact, so a tree of them has the same bits as one call."""
    return da.reduction(x, _block_max, _block_max, axis=axis, dtype=x.dtype, meta=x._meta, split_every=4)


def _block_max(block: np.ndarray, axis: tuple[int, ...], keepdims: bool) -> np.ndarray:
    return nc.reduce_max(block, axis, keepdims=keepdims)


def main() -> None:
    with LocalCluster(n_workers=2, threads_per_worker=1, dashboard_address=None) as cluster, Client(cluster) as client:
        client.run(partial(nc.set_num_threads, 1))  # Dask already has a worker on each core
        x = da.random.default_rng(0).standard_normal((1 << 13, 1 << 10), chunks=(1 << 9, 1 << 9))
        maxima = reduce_max(cast(x, "float8_e4m3fn"), axis=0).compute()
        at_once = nc.reduce_max(nc.cast(x.compute(), "float8_e4m3fn"), 0, keepdims=False)
    print(f"{x.npartitions} blocks; maxima {maxima[:4]}; same as in one call: {maxima.tobytes() == at_once.tobytes()}")


if __name__ == "__main__":
    main()
