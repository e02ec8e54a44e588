"""The real limits, in a process that cannot take much memory."""

import os
import subprocess
import sys

import pytest

SCRIPT = """
import resource
import numpy as np, pytest, scipy.sparse
from hypclf import LabelGrouper, LabelHierarchy

with open("/proc/self/statm") as file:
    in_use = int(file.read().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_AS, (in_use + 2**30, in_use + 2**30))

def chain(n):
    return [(f"n{i}", f"n{i + 1}") for i in range(n)]

with pytest.raises(ValueError, match="5,000 levels"):
    LabelHierarchy(chain(100_000))
with pytest.raises(ValueError, match="20,000,000"):
    LabelHierarchy(chain(4_000) + [("n4000", f"leaf{i}") for i in range(200_000)])
with pytest.raises(ValueError, match="1,000,000 nodes"):
    LabelHierarchy([("root", str(i)) for i in range(1_000_001)])
many = scipy.sparse.eye_array(200_000, format="csr")
assert len(LabelGrouper(n_groups=32).fit(many).groups_) == 32

wide = LabelHierarchy([(str(i // 10), str(i)) for i in range(1, 100_000)])
assert wide.distance("99999", "10000") == 10
assert LabelHierarchy(chain(3_000)).depth("n3000") == 3_000
"""


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's memory limits")
def test_limits_hold_within_a_gigabyte():
    one_thread = os.environ | {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
    subprocess.run([sys.executable, "-c", SCRIPT], env=one_thread, check=True)
