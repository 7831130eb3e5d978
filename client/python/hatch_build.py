"""Build hook that generates the protobuf modules with protoc, and adds them to the wheel."""

import shutil
import subprocess
import tempfile
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


class ProtocBuildHook(BuildHookInterface[Any]):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        if shutil.which("protoc") is None:
            raise RuntimeError(
                "protoc is not on PATH; install 3.20 or later, such as Debian's protobuf-compiler"
            )
        proto_directory = Path(self.root, "../../protos").resolve()
        self.output_directory = tempfile.mkdtemp()
        output_flags = [
            f"--python_out={self.output_directory}",
            f"--pyi_out={self.output_directory}",
        ]
        proto_files = map(str, sorted(proto_directory.glob("allot/v1/*.proto")))
        subprocess.run(["protoc", f"-I{proto_directory}", *output_flags, *proto_files], check=True)
        build_data["force_include"][f"{self.output_directory}/allot/v1"] = "allot/v1"

    def finalize(self, version: str, build_data: dict[str, Any], artifact_path: str) -> None:
        shutil.rmtree(self.output_directory)
