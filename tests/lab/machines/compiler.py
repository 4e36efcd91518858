"""Host compilers, and the system's headers."""

from machines.setups import mac, windows

from cases import case, workstation


@case()
def healthy_ccbin(m):
    "The default gcc is too new, but nvcc is told to use an older one."
    workstation(m, system="fedora 41")
    m.gcc("13.3.1")
    m.env["NVCC_CCBIN"] = "/usr/bin/g++-13"


@case()
def healthy_wrapper(m):
    "nvcc is a script that runs the real one with a supported compiler."
    workstation(m, cuda=None, system="ubuntu 24.04")
    m.gcc("12.3.0")
    m.script("/usr/local/bin/nvcc", f'exec {m.toolkit("12.2", on_path=False)}/bin/nvcc -ccbin g++-12 "$@"')


@case()
def healthy_glibc_cured(m):
    "glibc 2.41 with CUDA 12.8, whose headers are passed as system headers."
    workstation(m, driver="570.133.07", cuda="12.8", system="debian 13")
    m.env["NVCC_APPEND_FLAGS"] = "-isystem /usr/local/cuda/include"


@case()
def healthy_gcc_beside_nvcc(m):
    "Links to an older gcc in the toolkit's own folder, which is last on PATH."
    workstation(m, cuda=None, system="ubuntu 24.04")
    m.gcc("12.3.0")
    home = m.toolkit("12.2", on_path=False)
    m.env["PATH"] += f":{home}/bin"
    for name in ("gcc", "g++"):
        m.link(f"{home}/bin/{name}", f"/usr/bin/{name}-12")


@case("compiler.missing", fix_names="g++")
def gcc_without_cxx(m):
    "gcc was upgraded without g++, so cc1plus is missing."
    workstation(m)
    m.gcc("12.3.0", default=True, cxx=False)


@case("compiler.missing", fix_names="gcc-c++")
def no_compiler(m):
    "A minimal Rocky with no gcc."
    m.system("rocky 9", gcc=False)
    m.gpu("T4")
    m.driver("560.35.03")
    m.toolkit("12.6")


@case("compiler.missing", fix_names="14.44")
def windows_plain_prompt(m):
    "cl.exe is installed and not on PATH."
    windows(m, "12.8", "44")


@case("compiler.unsupported", fix_names="g++-12 -ccbin", fix_avoids="allow-unsupported-compiler")
def gcc_too_new(m):
    "gcc 13 with CUDA 12.2, while gcc 12 is installed. This release ignores NVCC_CCBIN."
    workstation(m, cuda="12.2", system="ubuntu 24.04")
    m.gcc("12.3.0")


@case(warnings="compiler.unsupported", fix_names="CUDAHOSTCXX")
def cmake_given_a_refused_compiler(m):
    "nvcc's own gcc suits it, and the one in CUDAHOSTCXX does not."
    workstation(m)
    m.gcc("14.2.0")
    m.env["CUDAHOSTCXX"] = "g++-14"


@case("compiler.unsupported", fix_names="clang")
def mac_with_gnu_gcc(m):
    "nvcc is pointed at Homebrew's gcc."
    mac(m)
    m.program("/usr/local/bin/gcc", {"-v": "gcc version 9.2.0 (Homebrew GCC 9.2.0)", "-print*": "/usr/local/cc1plus"})
    m.env["NVCC_PREPEND_FLAGS"] = "-ccbin /usr/local/bin/gcc"


@case("compiler.unsupported", fix_names="2022")
def windows_studio_too_new(m):
    "CUDA 12.8 refuses Visual Studio 2026, and 2022 is installed too."
    windows(m, "12.8", "44", "50", prompt="50")


@case("compiler.unsupported", fix_names="-vcvars_ver=14.39")
def windows_older_toolset(m):
    "CUDA 12.2 needs a toolset older than this Visual Studio's newest."
    windows(m, "12.2", "39", "44", prompt="44")


@case("compiler.system-headers", fix_names="-isystem")
def glibc_too_new(m):
    "glibc 2.41 declares sinpi differently from CUDA 12.8. No other gcc helps."
    workstation(m, driver="570.133.07", cuda="12.8", system="debian 13")


@case("compiler.system-headers", fix_names="g++-10")
def ubuntu_11_5(m):
    "nvcc 11.5 cannot parse libstdc++ 11."
    workstation(m, cuda="11.5")
    m.gcc("10.5.0")
