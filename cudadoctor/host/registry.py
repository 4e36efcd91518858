"""The user's variables on Windows, which live in the registry."""

from __future__ import annotations

import sys

from cudadoctor.errors import StepFailed

if sys.platform == "win32":
    import ctypes
    import winreg

    def read(name: str) -> str | None:
        """As it is stored, with any %VARIABLE% unexpanded."""
        try:
            with winreg.OpenKey(winreg.HKEY_CURRENT_USER, "Environment") as key:
                return str(winreg.QueryValueEx(key, name)[0])
        except FileNotFoundError:
            return None

    def write(name: str, value: str | None) -> None:
        with winreg.CreateKey(winreg.HKEY_CURRENT_USER, "Environment") as key:
            if value is None:
                winreg.DeleteValue(key, name)
            else:
                winreg.SetValueEx(key, name, 0, winreg.REG_EXPAND_SZ if "%" in value else winreg.REG_SZ, value)
        # WM_SETTINGCHANGE to every window, so that terminals opened from now on have the value
        ctypes.windll.user32.SendMessageTimeoutW(0xFFFF, 0x1A, 0, "Environment", 2, 1000, None)

else:

    def read(name: str) -> str | None:
        raise StepFailed("only Windows has a registry")

    def write(name: str, value: str | None) -> None:
        raise StepFailed("only Windows has a registry")
