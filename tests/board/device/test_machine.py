"""Boards, memory limits and `doctor`, read from file trees laid out as each machine has them."""

import os
import subprocess
import sys
import time

import pytest
from support.build_rig import Rig, fault

from trtfit.board.building.supervisor import Activity
from trtfit.board.device import gauges, machine, memory, own_target
from trtfit.board.device.adapter import Library
from trtfit.board.doctor import examine

RELEASE = "# R{} (release), REVISION: {}, GCID: 1, BOARD: generic, EABI: aarch64, DATE: Mon\n"
MEMINFO = (
    "MemTotal: 4059136 kB\nMemFree: 102400 kB\nMemAvailable: 2048000 kB\nActive(anon): 7 kB\nAnonPages: 307200 kB\n"
)
HEALTHY = {
    "numpy": {"version": "1.13.3"},
    "tensorrt": {"library": ["8.2.1.8", False, False], "plugins": ["BatchedNMS_TRT", "Clip_TRT"]},
    "cuda": {"name": "NVIDIA Tegra X1", "capability": [5, 3], "total_bytes": 4 << 30, "version": [10, 2]},
    "nvrtc": {"version": [10, 2]},
}


def tree(root, files):
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)
    return root


def board(root, model="NVIDIA Jetson Nano Developer Kit", parts="p3448-0000 tegra210", release="32 7.4", **more):
    files = {
        "proc/device-tree/model": model + "\0",
        "proc/device-tree/compatible": "".join("nvidia,{}\0".format(part) for part in parts.split()),
        "etc/nv_tegra_release": RELEASE.format(*release.split()),
        "proc/meminfo": MEMINFO,
    }
    return tree(root, dict(files, **more))


@pytest.mark.parametrize(
    "model, parts, release, tensorrt, expected",
    [
        ("NVIDIA Jetson Nano Developer Kit", "p3448-0000 tegra210", "32 4.4", "7.1.3.0", ("jetpack-4.4", "nano")),
        ("NVIDIA Jetson Nano 2GB Developer Kit", "tegra210", "32 6.1", "8.0.1.6", ("jetpack-4.6", "nano-2gb")),
        ("quill", "quill tegra186", "32 7.6", "8.2.1.9", ("jetpack-4.6.1", "tx2")),
        ("Jetson-AGX", "galen jetson-xavier tegra194", "32 5.1", "7.1.3.0", ("jetpack-4.5", "agx-xavier")),
        ("NVIDIA Jetson Xavier NX Developer Kit", "tegra194", "35 6.0", "8.5.2.2", ("jetpack-5.1", "xavier-nx")),
        ("NVIDIA Orin Nano Developer Kit", "p3767-0000 tegra234", "36 4.4", "10.3.0", ("jetpack-6.2", "orin-nx")),
        ("NVIDIA Jetson Orin Nano Super", "p3767-0005 tegra234", "36 4.3", "10.7.0", ("trt-10.7", "orin-nano")),
        ("Jetson AGX Orin", "p3701-0000 tegra234", "36 9.0", "10.3.0", ("jetpack-6.2", "agx-orin")),
        ("NVIDIA Jetson AGX Thor", "p3834-0008 tegra264", "38 2.1", "10.13.3.9", ("jetpack-7.0", "agx-thor")),
        ("NVIDIA Jetson AGX Thor", "p3834-0008 tegra264", "45 1.0", "11.1.0", ("trt-11.1", None)),
        ("", "", "35 4.1", "8.5.2.2", ("jetpack-5.1", None)),
    ],
)
def test_each_board_names_its_target(tmp_path, model, parts, release, tensorrt, expected):
    found = machine.jetson(board(tmp_path, model, parts, release))
    assert own_target.target_for(Library(tensorrt, False, False), found) == expected


def test_a_pc_is_no_jetson(tmp_path):
    assert machine.jetson(tree(tmp_path, {"proc/device-tree/compatible": "raspberrypi,4-model-b\0"})) is None
    assert own_target.target_for(Library("1.7.1", True, True), None) == ("rtx", None)


@pytest.mark.parametrize(
    "files",
    [
        {
            "proc/self/cgroup": "0::/user.slice/build\n",
            "sys/fs/cgroup/user.slice/build/memory.max": "max\n",
            "sys/fs/cgroup/user.slice/memory.max": "1048576000\n",
            "sys/fs/cgroup/user.slice/memory.current": "629145600\n",
            "sys/fs/cgroup/user.slice/memory.stat": "anon 1\nactive_file 104857600\ninactive_file 209715200\n",
        },
        {
            "proc/self/cgroup": "5:cpu,cpuacct:/docker/ab\n4:memory:/docker/ab\n",
            "sys/fs/cgroup/memory/memory.limit_in_bytes": "1048576000\n",
            "sys/fs/cgroup/memory/memory.usage_in_bytes": "629145600\n",
            "sys/fs/cgroup/memory/memory.stat": "inactive_file 1\ntotal_inactive_file 314572800\n",
        },
    ],
    ids=["v2, set on a parent", "v1, in a container"],
)
def test_a_cgroup_limit_counts_and_its_page_cache_does_not(tmp_path, files):
    meter = memory.Meter(root=tree(tmp_path, dict(files, **{"proc/meminfo": MEMINFO})))
    assert meter.tightest()[:3] == ("the cgroup's memory limit", 1000, 700)


def test_without_a_limit_the_budget_is_memavailable(tmp_path):
    files = {
        "proc/meminfo": MEMINFO,
        "proc/self/cgroup": "4:memory:/\n",
        "sys/fs/cgroup/memory/memory.limit_in_bytes": "9223372036854771712\n",
        "proc/swaps": "Filename Type Size Used\n/dev/zram0 partition 1024000 0 5\n/swap file 204800 102400 -1\n",
    }
    assert memory.Meter(root=tree(tmp_path, files)).rooms() == [
        ("this machine's memory", 3964, 2000, 100 + 500, 100 + 100)
    ]


def test_a_jetsons_gpu_memory_is_what_nvmap_says_or_else_what_nothing_accounts_for(tmp_path):
    lines = "MemTotal: 4096000 kB\nMemFree: 1024000 kB\nCached: 1024000 kB\nAnonPages: 1024000 kB\nSlab: 102400 kB\n"
    assert memory.Meter(root=tree(tmp_path, {"proc/meminfo": lines})).shared_with_gpu() == 0
    assert memory.Meter(root=board(tmp_path, **{"proc/meminfo": lines})).shared_with_gpu() == 900
    assert (
        memory.Meter(root=board(tmp_path, **{"proc/meminfo": lines + "NvMapMemUsed: 512000 kB"})).shared_with_gpu()
        == 500
    )


@pytest.mark.parametrize(
    "make, wanted, cap, taken",
    [(board, 200, None, 192), (board, 90, None, 0), (board, 200, 100, 0), (tree, 200, None, 0)],
    ids=["a jetson", "enough is free", "no room", "a pc"],
)
def test_page_cache_is_pushed_out_by_really_taking_the_memory(tmp_path, monkeypatch, make, wanted, cap, taken):
    root = board(tmp_path) if make is board else tree(tmp_path, {"proc/meminfo": MEMINFO})
    before, peaks, mapping = memory.resident(os.getpid()), [0], memory.mmap.mmap

    def watched(*arguments):
        block = mapping(*arguments)
        peaks.append(memory.resident(os.getpid()) - before)
        tree(root, {"proc/meminfo": MEMINFO.replace("102400", "204800")})
        return block

    monkeypatch.setattr(memory.mmap, "mmap", watched)
    assert memory.Meter(cap, root).evict_page_cache(wanted) == (100 if taken else 0)
    assert abs(max(peaks) - taken) < 16 and memory.resident(os.getpid()) - before < 16


def test_only_a_jetson_is_told_of_its_page_cache(tmp_path):
    assert machine.page_cache_advice(tree(tmp_path, {"proc/meminfo": MEMINFO})) is None
    assert "1900 MB" in machine.page_cache_advice(board(tmp_path))
    assert machine.page_cache_advice(board(tmp_path, **{"proc/meminfo": MEMINFO.replace("102400", "2000000")})) is None


@pytest.mark.parametrize(
    "line, expected",
    [
        (
            "IRAM 0/252kB(lfb 252kB) RAM 1409/3964MB (lfb 28x4MB) SWAP 3/1982MB (cached 0MB) CPU [5%@102,off] "
            "EMC_FREQ 3%@1600 GR3D_FREQ 7%@76 PMIC@100C GPU@22.5C POM_5V_IN 933/900 POM_5V_GPU 0/0 POM_5V_CPU 123/123",
            (7, 1409, 3964, 3, 933, 22.5),
        ),
        (
            "RAM 700/7854MB (lfb 1x512kB) CPU [0%@345,off] GR3D_FREQ 0%@140 BCPU@30C GPU@28C VDD_GPU 9/9 VDD_IN 1383/1",
            (0, 700, 7854, None, 1383, 30),
        ),
        (
            "RAM 1883/31927MB (lfb 7202x4MB) GR3D_FREQ 99% GPU@28C AUX@27C GPU 1155/1155 CPU 385/385 SYS5V 60/60",
            (99, 1883, 31927, None, 1600, 28),
        ),
        (
            "01-03-2023 16:07:54 RAM 2257/30536MB (lfb 5x4MB) GR3D_FREQ 4%@0 GR3D2_FREQ 9%@0 CPU@41.4C GPU@-256C "
            "VDD_GPU_SOC 2390mW/2390mW VDD_CPU_CV 10mW/10mW NC 5mW/5mW NC 5mW/5mW",
            (4, 2257, 30536, None, 2400, 41.4),
        ),
        (
            "RAM 6185/7620MB (lfb 8x2MB) SWAP 851/3810MB (cached 1MB) GR3D_FREQ 63%@[621] gpu@53.343C "
            "VDD_IN 12479mW/12000mW VDD_SOC 2mW/2mW",
            (63, 6185, 7620, 851, 12479, 53.343),
        ),
        (
            "RAM 1/7486MB GR3D_FREQ 12%@[1300,1300] gpu@47.6C/49.6C VDD_IN 5139mW/5000mW/6000mW",
            (12, 1, 7486, None, 5139, 47.6),
        ),
        (
            "RAM 9/125772MB GR3D_FREQ @[314,314,314] VDD_GPU 1mW/1mW VIN_SYS_5V0 2mW/2mW VIN 20000mW/20000mW",
            (None, 9, 125772, None, 20000, None),
        ),
        (
            "RAM 1/62817MB VDD_GPU_SOC 3150mW/2971mW VDD_CPU_CV 1000mW/900mW VIN_SYS_5V0 4968mW/5048mW "
            "VDDQ_VDD2_1V8AO 1091mW/1091mW",
            (None, 1, 62817, None, 3150 + 1000 + 4968, None),
        ),
        ("tegrastats: cannot open", (None,) * 6),
    ],
    ids=["nano", "tx2", "xavier", "orin 5", "orin 6", "orin 7", "thor", "agx orin", "noise"],
)
def test_tegrastats_forms(line, expected):
    assert gauges.parse_tegrastats(line) == expected


def test_a_users_tegrastats_log(shared):
    lines = (shared / "logs/tegrastats_memory_climbs.log").read_text().splitlines()
    readings = [gauges.parse_tegrastats(line) for line in lines if line.startswith("RAM")]
    assert readings[0] == (6, 1883, 31927, 0, None, 49.5) and readings[-1].ram_used_mb > readings[0].ram_used_mb


def test_a_build_shows_the_load_that_tegrastats_reports(tmp_path):
    program = tree(tmp_path, {"bin/tegrastats": "#!/bin/sh\nwhile echo GR3D_FREQ 87%@921; do sleep 0.1; done\n"})
    (program / "bin/tegrastats").chmod(0o755)
    rig = Rig(tmp_path)
    rig.script(fault("build", "stall"))
    with rig.start("build", rig.bundle, env={"PATH": "{}/bin:{}".format(program, os.environ["PATH"])}) as process:
        seen = next((line for line in process.stderr if "GPU 87%" in line), "")
        process.terminate()
    assert "GPU 87%" in seen


def test_busy_swapping_and_stalled_are_told_apart():
    with subprocess.Popen([sys.executable, "-c", "print(flush=True); input()"], stdin=-1, stdout=-1) as sleeper:
        sleeper.stdout.readline()
        time.sleep(0.05)
        activity, swapped = Activity(sleeper.pid, 0), memory.pages_swapped()
        states = []
        for now, (spoke, load, pages) in enumerate([(1, 0, 0), (0, 95, 0), (0, 95, 9000)] + [(0, 0, 9000)] * 15, 1):
            activity.sample(now, spoke, load, swapped + pages)
            states.append(activity.state)
        sleeper.kill()
    assert states[:4] == ["busy on the CPU", "busy on the GPU", "swapping", "waiting"]
    assert states[-1] == "stalled for 15 s"


def report(root, **changes):
    return {finding.topic: finding for finding in examine(root, dict(HEALTHY, **changes).get)}


def test_doctor_on_a_stock_nano(tmp_path):
    files = {
        "proc/swaps": "Filename Type Size Used Priority\n/dev/zram0 partition 2029568 0 5\n",
        "var/lib/nvpmodel/status": "pmode:0001 fmode:quiet",
        "etc/nvpmodel.conf": "< POWER_MODEL ID=0 NAME=MAXN >\n< POWER_MODEL ID=1 NAME=5W >\n",
    }
    findings = report(board(tmp_path, **files))
    assert findings["Convert with"].fact == "--target jetpack-4.6.1 --board nano"
    assert findings["JetPack"].fact == "4.6.1 (L4T 32.7.4)" and findings["Power mode"].fact.startswith("1 (5W)")
    assert findings["NMS plugins"].fact == "BatchedNMS_TRT"
    assert "1900 MB" in findings["Page cache"].fact and "drop_caches" in findings["Page cache"].fact
    assert "mkswap" in findings["Swap"].cure and "nvzramconfig" in findings["Swap"].cure
    assert {topic for topic, finding in findings.items() if finding.cure} - {"Pictures"} == {"Memory", "Swap"}


def test_doctor_sees_the_virtual_environment_trap(tmp_path):
    root = board(tmp_path, **{"usr/lib/python3.6/dist-packages/tensorrt/__init__.py": ""})
    findings = report(root, tensorrt={"missing": True})
    assert "/usr/bin/python3.6 -m venv --system-site-packages" in findings["TensorRT"].cure
    assert findings["Convert with"].fact == "--target jetpack-4.6.1 --board nano"


@pytest.mark.parametrize(
    "trial, outcome, topic, cure",
    [
        ("numpy", {"error": "it ends with signal SIGILL"}, "NumPy", "OPENBLAS_CORETYPE=ARMV8"),
        ("tensorrt", {"error": "libnvdla_compiler.so: cannot open"}, "TensorRT", "--runtime nvidia"),
        ("tensorrt", {"missing": True}, "TensorRT", "apt install"),
        ("cuda", {"error": "cuInit returns 100"}, "CUDA", "usermod -aG video"),
        ("nvrtc", {"missing": True}, "NVRTC", "apt install"),
        ("nvrtc", {"version": [13, 0], "error": "it has dropped compute capability 5.3"}, "NVRTC", "JetPack's own"),
        ("nvrtc", {"error": "it ends with signal SIGSEGV"}, "NVRTC", "JetPack's own"),
    ],
)
def test_doctor_names_each_cure(tmp_path, trial, outcome, topic, cure):
    assert cure in report(board(tmp_path), **{trial: outcome})[topic].cure


def test_doctor_outlives_a_tensorrt_that_crashes(tmp_path):
    rig = Rig(tmp_path)
    rig.script(fault("import", "abort"))
    result = rig.run("doctor")
    assert result.returncode == 0 and "does not load: it ends with signal SIGABRT" in result.stdout
    assert "Convert with" in result.stdout


@pytest.mark.parametrize(
    ("line", "files", "expected"),
    [
        ("0::/", {"cpu.max": "max 100000"}, 16),
        ("0::/pod/app", {"pod/cpu.max": "250000 100000", "pod/app/cpu.max": "800000 100000"}, 2),
        ("3:cpu,cpuacct:/", {"cpu/cpu.cfs_quota_us": "50000", "cpu/cpu.cfs_period_us": "100000"}, 1),
        ("3:cpu,cpuacct:/", {"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"}, 16),
    ],
)
def test_a_containers_quota_limits_the_cores(tmp_path, monkeypatch, line, files, expected):
    monkeypatch.setattr(machine.os, "sched_getaffinity", lambda _: range(16))
    for name, text in [("proc/self/cgroup", line)] + [("sys/fs/cgroup/" + name, text) for name, text in files.items()]:
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    assert machine.cores(tmp_path) == expected
