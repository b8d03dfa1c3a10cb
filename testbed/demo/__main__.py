import argparse
import sys

from hushkit import Error
from hushkit.common.console.messages import report_error
from hushkit.demo.runner import run_each
from testbed.demo import mage_demo, riverbed_demo, splinter_demo, veil_demo

DEMOS = {
    "splinter": splinter_demo.run,
    "mage": mage_demo.run,
    "veil": veil_demo.run,
    "riverbed": riverbed_demo.run,
    "splinter-cluster": splinter_demo.run_on_cluster,
    "mage-cluster": mage_demo.run_on_clusters,
}

parser = argparse.ArgumentParser(prog="python -m testbed.demo")
parser.add_argument("demos", nargs="+", choices=DEMOS)
try:
    chosen = {name: DEMOS[name] for name in parser.parse_args().demos}
    run_each(chosen, hint="`docker compose ps --all` shows which services have stopped.")
except Error as error:
    report_error(error)
    sys.exit(1)
