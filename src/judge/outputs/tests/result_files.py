"""Writes one run's results in many formats, into a folder for each pair of arguments: a name and the third weight."""

import datetime
import io
import json
import os
import pickle
import sqlite3
import struct
import sys
import types
import zipfile

import h5py
import joblib
import numpy
import pandas
import scipy.io

# What a checkpoint names of PyTorch, which is too large to install for this.
torch = sys.modules["torch"] = types.ModuleType("torch")
exec("class FloatStorage: pass\ndef _rebuild_tensor_v2(*arguments): pass", torch.__dict__)


class Tensor:
    def __init__(self, key, values):
        self.storage = ("storage", torch.FloatStorage, key, "cpu", len(values))
        self.bytes = numpy.array(values, "<f4").tobytes()

    def __reduce__(self):
        return torch._rebuild_tensor_v2, (self.storage, 0, self.storage[-1:], (1,), False, {})


class Checkpointer(pickle.Pickler):
    def persistent_id(self, value):
        return value if type(value) is tuple and value[:1] == ("storage",) else None


def checkpoint(keys, weights):
    tensors = {"fc.bias": Tensor(keys[0], [7, 8]), "fc.weight": Tensor(keys[1], weights)}
    pickled = io.BytesIO()
    Checkpointer(pickled, 2).dump({"model": tensors, "epoch": 3})
    return pickled.getvalue(), sorted(zip(keys, (tensor.bytes for tensor in tensors.values())))


def write_checkpoints(weights, number):
    pickled, storages = checkpoint(["0", "1"], weights)
    with zipfile.ZipFile("zip.pt", "w") as archive:
        archive.writestr("zip/data.pkl", pickled)
        for key, elements in storages:
            archive.writestr(f"zip/data/{key}", elements)
    with zipfile.ZipFile("script.pt", "w") as archive:
        for key, elements in storages:
            archive.writestr(f"script/data/{key}", elements)
        archive.writestr("script/data.pkl", pickled)
        archive.writestr("script/constants/0", b"of no pickle")
    # The keys are addresses, in another order in each run.
    pickled, storages = checkpoint([str(9400 + number), str(9400 + (number ^ 1))], weights)
    with open("old.pt", "wb") as file:
        file.writelines(pickle.dumps(part, 2) for part in [0x1950A86A20F9469CFC6C, 1001, {"little_endian": True}])
        file.write(pickled + pickle.dumps([key for key, _ in storages], 2))
        file.writelines(struct.pack("<Q", len(elements) // 4) + elements for _, elements in storages)


def write_events(loss, number):
    def checksum(data):
        crc = 0xFFFFFFFF
        for byte in data:
            crc ^= byte
            for _ in range(8):
                crc = crc >> 1 ^ 0x82F63B78 * (crc & 1)
        crc ^= 0xFFFFFFFF
        return struct.pack("<I", (crc >> 15 | crc << 17) + 0xA282EAD8 & 0xFFFFFFFF)

    def field(tag, data):
        return bytes([tag << 3 | 2, len(data)]) + data

    def record(event):
        event = b"\x09" + struct.pack("<d", 1.7e9 + number) + event
        length = struct.pack("<Q", len(event))
        return length + checksum(length) + event + checksum(event)

    loss = struct.pack("<f", loss)
    for name, value in [("simple", b"\x15" + loss), ("tensor", field(8, b"\x08\x01" + field(4, loss)))]:
        summary = field(5, field(1, field(1, b"loss") + value))
        save(f"{name}.tfevents", record(field(3, b"brain.Event:2")) + record(b"\x10\x07" + summary))


def save(name, content):
    with open(name, "wb") as file:
        file.write(content)


def write_all(third, number):
    weights = numpy.array([1, -2, third, numpy.nan])
    records = numpy.array([(1, "é", [0, third])], numpy.dtype("i1, U2, 2f8", align=True))
    numpy.save("w.npy", weights)
    numpy.save("big-endian.npy", weights.astype(">f4"))
    numpy.save("complex.npy", weights[2:3] * 1j)
    numpy.save("records.npy", records)
    numpy.save("objects.npy", numpy.array([{"auc": third}]))
    numpy.savez_compressed("w.npz", names=["a", "b"], w=weights)
    with open("two.npy", "wb") as file:
        numpy.save(file, [1, 2])
        numpy.save(file, weights)

    seen = {"a", "b", number % 2 * 8, 8 - number % 2 * 8}
    state = {"seen": seen, "day": datetime.date(2001, 2, 3), "big": 2**70, "fit": types.SimpleNamespace(coef=weights)}
    for protocol in [2, 3, 4, 5]:
        save(f"{protocol}.pkl", pickle.dumps(state, protocol))
    save("scalar.pkl", pickle.dumps({"history": {"auc": [0.1, numpy.float64(third)]}}))
    pandas.DataFrame({"name": list("abcd"), "w": weights}).to_pickle("frame.pkl")
    model = {"labels": numpy.array(["x", None]), "nodes": numpy.zeros(2, "i1, f8"), "coef": weights}
    joblib.dump(model, "plain.joblib")
    joblib.dump(model, "zlib.joblib", compress=3)
    write_checkpoints(weights, number)
    write_events(third, number)

    header = {
        "__metadata__": dict([("format", "pt"), ("step", "9")][:: 1 - number % 2 * 2]),
        "w": {"dtype": "F32", "shape": [2, 2], "data_offsets": [2, 18]},
        "x": {"dtype": "BF16", "shape": [1], "data_offsets": [0, 2]},
    }
    header = json.dumps(header).encode()
    save("w.safetensors", struct.pack("<Q", len(header)) + header + b"\x80\x3f" + weights.astype("<f4").tobytes())

    database = sqlite3.connect("runs.db", isolation_level=None)
    database.executescript(f"""
        PRAGMA page_size = {512 << number % 2}; PRAGMA journal_mode = WAL;
        CREATE TABLE "my ""runs" (name, auc, note, twice AS (2 * auc));
        CREATE VIEW endless AS WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i FROM n) SELECT max(i) FROM n;
        INSERT INTO "my ""runs" VALUES ('a' || char(9, 10), 0.25, NULL), ('b', {third!r}, x'00ff')""")
    database.close()

    with h5py.File("w.h5", "w") as file:
        file["names"] = ["a", "bc"]
        file.create_dataset("run/w", data=weights, chunks=(1 + number % 2,), compression="gzip")
    with h5py.File("attribute.h5", "w", libver="latest") as file:
        file.attrs.update(method="lbfgs", auc=third)
    with h5py.File("records.h5", "w") as file:
        file["rows"] = numpy.array([(1, third)], [("step", "i4"), ("auc", "f8")])
    with scipy.io.netcdf_file("w.nc", "w", version=2) as file:
        file.title = "weights"
        file.createDimension("time", None)
        file.createVariable("step", "h", ["time"])[:] = range(4)
        file.createVariable("w", "d", ["time"])[:] = weights


for number, (folder, third) in enumerate(zip(sys.argv[1::2], sys.argv[2::2])):
    os.mkdir(folder)
    os.chdir(folder)
    write_all(float(third), number)
    os.chdir("..")
