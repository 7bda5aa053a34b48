"""A short cut to the cached bytecode of the packages whose modules every start loads by the dozen.

Python lists the folder, tries each kind of module and opens a buffered file, which takes as long as running a small
module. This looks for the usual two files, checks them as Python does (PEP 552), and leaves any other case to Python.
"""

import marshal
import os
import sys
from importlib.machinery import ModuleSpec, SourceFileLoader
from importlib.util import MAGIC_NUMBER
from types import CodeType

# None of them has a compiled module or a folder beside a .py of the same name, which would outrank it.
PACKAGES = "asyncio.", "rich.", "sluice.", "textual."


class _Loader(SourceFileLoader):
    code: CodeType | None = None  # As the finder read it.

    def get_code(self, fullname: str) -> CodeType | None:
        code, self.code = self.code, None
        return code or super().get_code(fullname)


def _current_code(source: str, cached: str) -> CodeType | None:
    try:
        status = os.stat(source)
        with open(cached, "rb", buffering=0) as file:
            data = file.readall()
    except OSError:
        return None
    fields = 0, int(status.st_mtime), status.st_size  # The first says that the time decides, not a hash.
    if data[:16] != MAGIC_NUMBER + b"".join((field % 2**32).to_bytes(4, "little") for field in fields):
        return None
    code: CodeType = marshal.loads(memoryview(data)[16:])
    return code if code.co_filename == source else None


class _Finder:
    @staticmethod
    def find_spec(name: str, folders: object, target: object = None) -> ModuleSpec | None:
        if not (name.startswith(PACKAGES) and isinstance(folders, list)):
            return None
        folder, stem = folders[0], name.rpartition(".")[2]
        source, cached = f"{folder}/{stem}.py", f"{folder}/__pycache__/{stem}.{sys.implementation.cache_tag}.pyc"
        if not (code := _current_code(source, cached)):
            return None
        loader = _Loader(name, source)
        loader.code = code
        spec = ModuleSpec(name, loader, origin=source)
        spec.has_location, spec.cached = True, cached
        return spec


def install() -> None:
    if not (sys.flags.optimize or sys.pycache_prefix):  # With these, the bytecode is in other files.
        sys.meta_path.insert(0, _Finder)
