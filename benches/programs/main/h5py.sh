# shellcheck shell=sh
# Diffusion that prints only its time, and stores its result in HDF5, npz, Parquet and a picture.
from_conda
runs python diffuse.py
has_file diffuse.py << 'END'
import os, time
import h5py, matplotlib.image, numpy, pyarrow, pyarrow.parquet

start = time.time()
heat = numpy.zeros((64, 64))
heat[32, 32] = 1
for _ in range(int(os.environ.get("STEPS", 100))):
    heat = (heat + sum(numpy.roll(heat, shift, axis) for shift in (-1, 1) for axis in (0, 1))) / 5
with h5py.File("heat.h5", "w") as file:
    file.create_dataset("heat", data=heat, compression="gzip", track_times=True)
numpy.savez("heat.npz", heat=heat)
pyarrow.parquet.write_table(pyarrow.table({"profile": heat[32]}), "profile.parquet")
matplotlib.image.imsave("heat.png", heat)
print(f"done in {time.time() - start:.3f} s")
END
change_variable STEPS=300
figure() { conda_python -c 'import h5py; print(h5py.File("project/heat.h5")["heat"][32, 32])'; }
