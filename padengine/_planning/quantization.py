"""A quantised tensor that 0.3 pickled looks for its class here."""

from padengine._arguments.conversions import Quantization as Quantization
