"""A model as one ONNX graph. The only code that imports ONNX."""

from importlib.util import find_spec

from calibrant.errors import InputError
from calibrant.workspace.environment import switch_telemetry_off

if not (find_spec("onnx") and find_spec("onnxruntime")):
    raise InputError(
        "Exporting needs onnx and onnxruntime, which are in Calibrant's extra 'onnx'. "
        "Add them with `pip install onnx onnxruntime`."
    )
switch_telemetry_off()
