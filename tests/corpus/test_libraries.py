"""Kernels instantiated from CUTLASS and Thrust. Each takes nvcc about a minute."""

from pathlib import Path

import pytest

CUTLASS = Path(__file__).parent / "../../build/cutlass/cutlass_library/source/include"
FLAGS = [f"-I{CUTLASS}", "-DNDEBUG", "--expt-relaxed-constexpr"]

STREAM_K = "cutlass::gemm::StreamKScheduler"
COLLECTIVES = [
    (90, "half_t", "_64,_128,_64", "_2,_1,_1", "Pingpong", "TmaWarpSpecialized", "void"),
    (90, "bfloat16_t", "_128,_128,_64", "_1,_2,_1", "Cooperative", "TmaWarpSpecializedCooperative", STREAM_K),
    (100, "float_e4m3_t", "_64,_128,_128", "_1,_2,_1", "1SmSm100", "TmaWarpSpecialized1Sm", "void"),
    (100, "half_t", "_256,_128,_64", "_2,_2,_1", "2SmSm100", "TmaWarpSpecialized2Sm", "void"),
    (100, "tfloat32_t", "_128,_128,_32", "_2,_1,_1", "2SmSm100", "TmaWarpSpecialized2Sm", "void"),
]


@pytest.mark.parametrize(("sm", "element", "tile", "cluster", "loop", "epilogue", "scheduler"), COLLECTIVES)
def test_cutlass_3(count_right, tmp_path, sm, element, tile, cluster, loop, epilogue, scheduler):
    choices = {
        "NAME": '"gemm"',
        "ARCH": f"Sm{sm}",
        "TYPE": element,
        "TILE": tile,
        "CLUSTER": cluster,
        "MAINLOOP": f"KernelTmaWarpSpecialized{loop}",
        "EPILOGUE": epilogue,
        "SCHEDULER": scheduler,
    }
    (tmp_path / "choices.h").write_text(
        "".join(f"#define {name} {value}\n" for name, value in choices.items())
    )
    assert count_right("libraries/collective.cu", f"{sm}a", f"-I{tmp_path}", *FLAGS) == 1


def test_cutlass_block_scales(build, check):
    """CUTLASS leaves out two waits. With them added, there is no hazard and the product is exact."""
    program = build("libraries/scaled.cu", "-gencode=arch=compute_100a,code=compute_100a", *FLAGS)
    [kernel] = check(program, status=1)[0]["kernels"]
    load, store = kernel["hazards"]
    assert load["kind"] == store["kind"] == "missing-wait"
    assert "of tensor memory" in load["message"]
    assert "tcgen05.wait" in load["message"]
    assert "may exit before this bulk store" in store["message"]
    assert check(program, "with-waits")[1] == "ok nvfp4\n"


def test_cutlass_2(count_right):
    assert count_right("libraries/classic.cu", 80, *FLAGS) == 6


@pytest.mark.parametrize("sm", [80, 90])
def test_thrust(count_right, sm):
    assert count_right("libraries/thrust.cu", sm) == 5
