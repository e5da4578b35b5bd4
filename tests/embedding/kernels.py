import sys

from numba.core.dispatcher import Dispatcher


def find_kernels():
    """Return the kernels of all imported modules, by qualified name."""
    modules = [module for name, module in list(sys.modules.items()) if name.startswith("sitecascade.")]
    dispatchers = [value for module in modules for value in vars(module).values() if isinstance(value, Dispatcher)]
    return {f"{kernel.__module__}.{kernel.__name__}": kernel for kernel in dispatchers}
