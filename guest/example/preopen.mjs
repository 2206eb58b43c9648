// Gives a component that jco runs the current folder, with the right to make files in it.

import { _setPreopens } from "@bytecodealliance/preview2-shim/filesystem";

_setPreopens({ "/": process.cwd() }, { enableMutateDirectory: true });
