"""JAX runs in a process of its own, since its threads would not survive the forks of other tests."""

from support.loading import output_of, start_python

SCRIPT = """
    import gc, os, sys
    import numpy as np
    sys.modules["torch"] = None
    import jax
    import feedline as fl
    from feedline import collate as C, transforms as T
    from support.framework_examples import run_example

    os.chdir(sys.argv[1])
    names = run_example("JAX")
    assert len(names["images"].addressable_shards) == 2 and names["images"].dtype == jax.numpy.bfloat16
    assert len(names["loader"]) > 1 and names["step"]._cache_size() == 1

    jax.tree_util.register_dataclass(fl.Ragged)
    rows = [{"ragged": [1] * n, "padded": [2] * n} for n in (1, 3)]
    rules = {"ragged": C.Concat(), "padded": C.Pad(mask=True)}
    (batch,) = fl.DataLoader(rows, 2, collate_fn=C.Collate(rules, to="numpy"))
    moved = jax.jit(lambda batch: batch)(batch)
    assert moved["ragged"].lengths.tolist() == [1, 3] and moved["padded"].mask.sum() == 4

    resized = [T.Letterbox(256)]
    detr = next(iter(fl.DataLoader(names["voc"], 2, collate_fn=C.Detr(normalize=True, to="numpy", transforms=resized))))
    assert jax.device_put(detr["pixel_values"]).shape == (2, 3, 256, 256)

    # On the CPU, JAX takes an array's memory as it is, so the pool must not hand that out again.
    loader = fl.DataLoader(names["voc"], 4, collate_fn=C.Detection(max_objects=32, to="numpy", transforms=resized))
    kept = [jax.device_put(images) for images, _ in loader]
    gc.collect()
    copies = [images.copy() for images, _ in loader][::-1]
    assert all(np.array_equal(array, copies.pop()) for array in kept)
    print("done")
"""


def test_the_manuals_example_runs_on_two_devices_without_torch_and_batches_are_pytrees(voc_root):
    devices = {"JAX_PLATFORMS": "cpu", "XLA_FLAGS": "--xla_force_host_platform_device_count=2"}
    assert output_of(start_python(SCRIPT, voc_root.parents[1], **devices)) == "done\n"
