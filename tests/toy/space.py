from mutfuzz.backends.monitor import Step
from mutfuzz.model.options import Option
from mutfuzz.model.verdict import Component

POLISH = Option("polish", True, "Polish the code.", quick=False)
FAULT = Option("fault", "", "One of `faults`, in every call.")
OPTIONS = (POLISH, FAULT)
LEVELS = {0: "plain", 1: "optimized"}
LEVEL_SHARES = {0: 1.0, 1: 1.0}
WAY_SHARES = {("fx", True): 1.0}
VARIATIONS = ()
FEEDS = {}


def optimizations(config):
    return ("Tidy", "Rectify", "Hoist", "Verify") if config.opt else ()


def steps(config):
    passes = [Step(name, Component.PASS, optional=True) for name in optimizations(config)]
    polish = [Step("Polish", Component.LOWERING, optional=True)] if config[POLISH] else []
    return [Step("importer", Component.IMPORTER), *passes, Step("Lower", Component.OPERATOR), *polish]


def needs(config):
    return {"optimized"} if config.opt else set()


def simpler(config):
    return (config.but(opt=opt) for opt in LEVELS)


def weight(config):
    return (config.opt,)
