"""GPUs that are not there, for which XLA can still compile.

JAX's CUDA plugin is installed into the ringkas cache on first use, and the environment is left as
it is.
"""

import contextlib
import os
import shutil
import subprocess
import sys
from importlib import metadata
from typing import NamedTuple
from unittest import mock

from ringkas.tasks.cache_folder import cache_folder


class Gpu(NamedTuple):
    name: str
    capability: tuple[int, int]
    memory: int  # Bytes, as CUDA reports them.
    bandwidth: float  # Bytes a second.
    cores: int
    fpus_per_core: int
    clock_ghz: float
    l2_mib: int
    threads_per_core: int
    shared_kib_per_block: int
    shared_kib_per_core: int

    def target_config(self):
        """Returns the device as XLA's `GpuTargetConfigProto` describes one."""
        major, minor = self.capability
        return f"""
            platform_name: "CUDA"
            device_description_str: "{self.name}"
            dnn_version_info {{ major: 9 minor: 10 }}
            gpu_device_info {{
              cuda_compute_capability {{ major: {major} minor: {minor} }}
              core_count: {self.cores}
              fpus_per_core: {self.fpus_per_core}
              clock_rate_ghz: {self.clock_ghz}
              device_memory_size: {self.memory}
              memory_bandwidth: {int(self.bandwidth)}
              l2_cache_size: {self.l2_mib * 2**20}
              threads_per_warp: 32
              threads_per_block_limit: 1024
              threads_per_core_limit: {self.threads_per_core}
              registers_per_block_limit: 65536
              registers_per_core_limit: 65536
              shared_memory_per_block: 49152
              shared_memory_per_block_optin: {self.shared_kib_per_block * 1024}
              shared_memory_per_core: {self.shared_kib_per_core * 1024}
              block_dim_limit_x: 2147483647
              block_dim_limit_y: 65535
              block_dim_limit_z: 65535
            }}
        """


# fmt: off
GPUS = {
    "T4": Gpu("Tesla T4", (7, 5), 15_650_000_000, 320e9, 40, 64, 1.59, 4, 1024, 64, 64),
    "L4": Gpu("NVIDIA L4", (8, 9), 23_580_000_000, 300e9, 58, 128, 2.04, 48, 1536, 99, 100),
    "A100": Gpu("NVIDIA A100-SXM4-40GB", (8, 0), 42_290_000_000, 1555e9,
                108, 64, 1.41, 40, 2048, 163, 164),
    "H100": Gpu("NVIDIA H100 80GB HBM3", (9, 0), 84_942_979_072, 3352.32e9,
                132, 128, 1.98, 50, 2048, 227, 228),
}
# fmt: on


def use_cuda_plugin():
    """Makes XLA's GPU compiler importable. Call it before JAX is imported."""
    version = metadata.version("jaxlib")
    packages = [f"jax-cuda13-pjrt=={version}", f"jax-cuda13-plugin=={version}"]
    if not shutil.which("ptxas"):
        packages += ["nvidia-cuda-nvcc>=13,<14", "nvidia-nvvm>=13,<14"]
    folder = cache_folder(f"cuda-plugin/{version}-{len(packages)}")
    if not (folder / "complete").exists():
        pip = sys.executable, "-m", "pip", "install", "--quiet", "--no-deps", "--upgrade"
        subprocess.run([*pip, "--target", folder, *packages], check=True, stdout=sys.stderr)
        (folder / "complete").touch()
    sys.path.append(str(folder))
    os.environ["PATH"] += f"{os.pathsep}{folder}/nvidia/cu13/bin"
    os.environ["JAX_PLATFORMS"] = "cpu"
    # Autotuning would have to run kernels.
    os.environ["XLA_FLAGS"] = f"--xla_gpu_autotune_level=0 {os.environ.get('XLA_FLAGS', '')}"
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")


@contextlib.contextmanager
def absent_devices(gpu, count):
    """Yields devices to compile for. In the block, JAX takes the GPU and cuDNN for present."""
    import jax
    from jax._src.cudnn import fused_attention_stablehlo as cudnn
    from jax.experimental import topologies

    def is_at_least(wanted):
        return tuple(map(int, wanted.split("."))) <= gpu.capability

    jax.devices()  # Registers the plugin.
    topology = topologies.get_topology_desc(
        platform="cuda", target_config=gpu.target_config(), topology=f"1x1x{count}"
    )
    with mock.patch.multiple(
        cudnn, check_cudnn_version=lambda: 91000, check_compute_capability=is_at_least
    ):
        yield topology.devices
