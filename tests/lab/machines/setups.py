"""What the machines of several subjects start from. macOS, Windows and Jetson follow their programs' real output.

Each other file here holds the machines of one subject, which is that of the first rule that they expect.
"""

from builder import HOME, SIM

TOOLKIT = "/usr/local/cuda-12.6"
CARD = "/sys/bus/pci/devices/0000:01:00.0"
MAC_TOOLKIT = "/Developer/NVIDIA/CUDA-10.2"
XCODE_10 = "Apple LLVM version 10.0.0 (clang-1000.10.44.4)"
STUDIO = "/c/Program Files/Microsoft Visual Studio"
CMAKE_LISTS = "cmake_minimum_required(VERSION 3.18)\nproject(gemm LANGUAGES CXX CUDA)\nadd_executable(gemm gemm.cu)\n"


def installed_only(m, gpu="RTX 3090", system="ubuntu 22.04", driver="560.35.03", cuda="12.6", **options):
    m.system(system)
    m.gpu(gpu)
    m.install_driver(driver, **options)
    m.toolkit(cuda)


def without_driver(m, gpu="RTX 3090", system="ubuntu 22.04", cuda="12.6"):
    m.system(system)
    m.gpu(*gpu.split(","))
    m.toolkit(cuda)


def foreign(m, platform):
    m.system("ubuntu 22.04", gcc=False)
    m.write("/var/lib/lab/platform", platform)
    m.at("/var/lib/lab/registry").mkdir()
    m.at("/var/lib/lab/registry").chmod(0o777)
    m.env["PYTHONPATH"] = str(SIM / "foreign")


def developer_tools(m, folder, banner):
    m.program(f"{folder}/usr/bin/clang", {"*": f"{banner}\nTarget: x86_64-apple-darwin18.7.0"})


def mac(m, banner=XCODE_10, set_up=True, silicon=False):
    foreign(m, "darwin")
    m.program("/usr/bin/sw_vers", {"-productVersion": "14.5" if silicon else "10.14.6"})
    m.program("/usr/sbin/sysctl", {"*arm64": "1"} if silicon else {})
    m.program("/usr/sbin/system_profiler", {"*": "      Vendor: Intel (0x8086)\n      Device ID: 0x0d26"})
    developer_tools(m, "/Library/Developer/CommandLineTools", banner)
    m.write("/var/db/xcode_select", "/Library/Developer/CommandLineTools\n")
    m.script(
        "/usr/bin/xcode-select", '[ "$1" = -p ] && exec cat /var/db/xcode_select; echo "$2" > /var/db/xcode_select'
    )
    for name in ("clang", "gcc"):
        m.script(f"/usr/bin/{name}", 'exec "$(cat /var/db/xcode_select)/usr/bin/clang" "$@"')
    if not silicon:
        m.toolkit("10.2", home=MAC_TOOLKIT, on_path=set_up)
        m.at(f"{MAC_TOOLKIT}/lib64").rename(m.at(f"{MAC_TOOLKIT}/lib"))
        m.write(f"{MAC_TOOLKIT}/targets/x86_64-linux/lib/libcudart.10.2.dylib")
    if set_up:  # and macOS has stripped the variable itself
        m.append(
            f"{HOME}/.bashrc",
            f"export DYLD_LIBRARY_PATH={MAC_TOOLKIT}/lib${{DYLD_LIBRARY_PATH:+:$DYLD_LIBRARY_PATH}}\n",
        )


def windows(m, release, *toolsets, prompt="", driver="580.95.05"):
    foreign(m, "win32")
    m.env |= {"PROGRAMFILES": "/c/Program Files", "PROGRAMFILES(X86)": "/c/x86", "SYSTEMROOT": "/c/Windows"}
    m.program(
        "/c/Windows/System32/WindowsPowerShell/v1.0/powershell.exe", {"*": r"PCI\VEN_10DE&DEV_2684&SUBSYS_88E21043"}
    )
    m.gpu("RTX 4090")
    if driver:
        m.driver(driver)
    home = m.toolkit(release, home=f"/c/Program Files/NVIDIA GPU Computing Toolkit/CUDA/v{release}")
    m.env["CUDA_PATH"] = home
    for name in ("bin/nvcc", "bin/ptxas", "bin/nvlink", "bin/fatbinary", "bin/cudafe++", "nvvm/bin/cicc"):
        m.at(f"{home}/{name}").rename(m.at(f"{home}/{name}.exe"))
    for name in ("lib/x64/cudart_static.lib", "lib/x64/cudadevrt.lib"):
        m.write(f"{home}/{name}")
    m.write(f"{home}/bin/x64/cudart64_13.dll" if release == "13.0" else f"{home}/bin/cudart64_12.dll")
    limit = 1940 if release < "12.4" else 1950
    m.append(f"{home}/targets/x86_64-linux/include/crt/host_config.h", f"#if _MSC_VER < 1910 || _MSC_VER >= {limit}\n")
    studios = {toolset: f"{STUDIO}/{'18' if toolset >= '50' else '2022'}/Community" for toolset in toolsets}
    m.program("/c/x86/Microsoft Visual Studio/Installer/vswhere.exe", {"*": "\r\n".join(sorted(set(studios.values())))})
    for toolset, studio in studios.items():
        folder = f"{studio}/VC/Tools/MSVC/14.{toolset}.35207/bin/Hostx64/x64"
        m.program(f"{folder}/cl.exe", {"*": f"用于 x64 的 Microsoft (R) C/C++ 优化编译器 19.{toolset}.35228 版"})
        if toolset == prompt:
            m.prepend("PATH", folder)


def jetson(m, mode=0o666, on_path=True):
    """The simulated driver stands in for Tegra's, and answers from device files that the probes pass over here."""
    m.system("ubuntu 18.04", kernel="4.9.253-tegra")
    m.write("/etc/nv_tegra_release", "# R32 (release), REVISION: 7.1, GCID: 29818004, BOARD: t186ref, EABI: aarch64\n")
    m.gpus.append(("Xavier", "0000", "7.2", 7773, "0000:00:00.0"))
    m.serve_gpus()
    m.driver_library("/usr/lib/x86_64-linux-gnu/tegra/libcuda.so.1", "440.33.01")
    m.write("/etc/ld.so.conf.d/nvidia-tegra.conf", "/usr/lib/x86_64-linux-gnu/tegra\n")
    m.write("/sys/module/nvidia/version", "440.33.01\n")
    for minor, name in enumerate(("nvmap", "nvhost-ctrl-gpu", "nvhost-gpu", "nvidiactl", "nvidia-uvm")):
        m.node(name, 506, minor, mode, group=44)
    m.toolkit("10.2", on_path=on_path)


def cache(m, compiler, architectures):
    m.write(f"{HOME}/CMakeLists.txt", CMAKE_LISTS)
    entries = f"CMAKE_CUDA_ARCHITECTURES:STRING={architectures}\nCMAKE_CUDA_COMPILER:FILEPATH={compiler}\n"
    m.write(f"{HOME}/build/CMakeCache.txt", entries)
