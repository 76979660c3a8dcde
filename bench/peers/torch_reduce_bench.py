"""Times torch.distributed's in-place float32 sum allreduce on CUDA tensors.

    torchrun --nproc-per-node N --master-addr 127.0.0.1 torch_reduce_bench.py gloo|nccl [BYTES...]

Same method and output as mpi_reduce_bench.c.
"""

import json
import statistics
import sys
import time

import torch
import torch.distributed as dist

backend: str = sys.argv[1]
sizes: list[int] = [int(s) for s in sys.argv[2:]] or [8, 1 << 10, 16 << 10, 256 << 10, 4 << 20, 64 << 20]
dist.init_process_group(backend)
rank: int = dist.get_rank()
ranks: int = dist.get_world_size()
torch.cuda.set_device(rank % torch.cuda.device_count())


def batch(tensor: torch.Tensor, calls: int) -> float:
    dist.barrier()
    start = time.perf_counter()
    for _ in range(calls):
        dist.all_reduce(tensor)
        torch.cuda.synchronize()
    mean = torch.tensor([(time.perf_counter() - start) / calls], device="cuda")
    dist.all_reduce(mean, dist.ReduceOp.MAX)
    return float(mean.item())


for size in sizes:
    base = (torch.arange(size // 4, device="cuda") % 251).float()
    tensor = base + rank + 1
    dist.all_reduce(tensor)
    assert torch.equal(tensor, ranks * base + ranks * (ranks + 1) // 2), "wrong result"
    calls = 1
    while batch(tensor, calls) * calls < 0.015:
        calls *= 2
    us = statistics.median(batch(tensor, 2 * calls) for _ in range(7)) * 1e6
    if rank == 0:
        row = dict(collective="allreduce", memory="cuda", inplace=True, ranks=ranks, bytes=size, us=round(us, 3))
        print(json.dumps(row), flush=True)
dist.destroy_process_group()
