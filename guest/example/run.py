"""Runs a WASI command in PyPI's wasmtime, with the current folder preopened.

Usage: python run.py COMPONENT [ARGUMENT...]
"""

import sys

from wasmtime import Engine, Store, WasiConfig
from wasmtime.component import Component, Linker


def main() -> None:
    engine = Engine()
    component = Component.from_file(engine, sys.argv[1])
    wasi = WasiConfig()
    wasi.argv = sys.argv[1:]
    wasi.inherit_stdout()
    wasi.inherit_stderr()
    wasi.preopen_dir(".", ".")
    store = Store(engine)
    store.set_wasi(wasi)
    linker = Linker(engine)
    linker.add_wasip2()
    instance = linker.instantiate(store, component)
    interface = instance.get_export_index(store, "wasi:cli/run@0.2.0")
    index = instance.get_export_index(store, "run", interface)
    run = instance.get_func(store, index) if index else None
    if run is None:
        sys.exit("this component is not a WASI command")
    sys.exit(run(store).tag != "ok")


main()
