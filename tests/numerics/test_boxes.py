import gc
import pickle
import weakref

import numpy as np

from app.numerics.arrays import kernel
from app.numerics.boxes import boxed


@kernel()
def first_of(box):
    return box.value[0][0] + box.value[1]


def test_a_box_keeps_its_arrays_alive_and_can_be_sent():
    box = boxed((np.full(3, 2.0), 0.5))
    array = weakref.ref(box.value[0])
    gc.collect()
    assert first_of(box) == first_of(pickle.loads(pickle.dumps(box))) == 2.5
    assert array() is not None
    del box
    assert array() is None
