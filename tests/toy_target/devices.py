import os


class NoDevice(RuntimeError):
    pass


def device_for(wish, target):
    if wish == "gpu":
        raise NoDevice("nobody has built the toy")
    return "emulated" if wish == "auto" else wish


def prepare_script(device, target):
    os.environ["TOY_DEVICE"] = device
