"""A dry run reads a checkpoint's metadata, and changes no file."""

import platform

import numpy as np
import pytest

import rushlight


def snapshot(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


def test_no_way_of_saving_touches_a_checkpoint(script, write, plan, tmp_path):
    for name in ("a.pt", "b.pt", "c.pt", "d.npy", "e.pkl", "log.txt", "old/f.pt"):
        write(f"out/{name}", "precious")
    script("""
        import io, os, pathlib, pickle, shutil, subprocess, sys
        import numpy as np
        step()
        state = model.state_dict()
        torch.save(state, "out/a.pt")
        torch.save(state, "new.pt")
        with open("out/b.pt", "wb") as file:
            torch.save(state, file)
        torch.save(state, "out/next")
        os.replace("out/next", "out/c.pt")
        model.load_state_dict(torch.load("out/c.pt"))
        shutil.copy("out/c.pt", "out/a.pt")
        os.symlink("c.pt", "out/latest")
        np.save("out/d.npy", x.cpu().numpy())
        pathlib.Path("out/e.pkl").write_bytes(pickle.dumps(model))
        with open("out/log.txt", "a") as file:
            file.write(" and more")
        assert open("out/log.txt").read() == "precious and more"
        shutil.rmtree("out/old")
        os.remove("out/b.pt")
        os.makedirs("out/new/deep")
        assert set(os.listdir("out")) == set("a.pt c.pt d.npy e.pkl latest log.txt new".split())
        assert os.system("cp out/a.pt out/b.pt") == 0
        subprocess.run(["rm", "-r", "out"], check=True)
        subprocess.run([sys.executable, "-c", "open('out/a.pt', 'w')"], check=True)
        try:
            io.FileIO("out/a.pt", "w")
        except PermissionError:
            print("refused")
    """)
    before = snapshot(tmp_path)
    done = plan()
    assert snapshot(tmp_path) == before
    assert str(tmp_path / "out" / "a.pt") in done.found["files_left_alone"]
    assert done.found["commands_skipped"][:2] == ["cp out/a.pt out/b.pt", "rm -r out"]
    assert "refused" in done.out and "Not written or removed: out/a.pt" in done.out


def test_a_writable_folder_is_changed_but_never_by_save(script, write, plan):
    checkpoint, database = write("cache/a.pt", "precious"), write("cache/runs.db", "")
    script("""
        import sqlite3
        sqlite3.connect("cache/runs.db").execute("create table losses (loss)")
        torch.save(model.state_dict(), "cache/a.pt")
    """)
    plan("--writable", "cache")
    assert checkpoint.read_text() == "precious"
    assert b"losses" in database.read_bytes()


def test_the_system_refuses_writes_from_c(script, write, plan):
    database = write("runs.db", "")
    script("""
        import contextlib, sqlite3
        with contextlib.suppress(sqlite3.OperationalError):
            sqlite3.connect("runs.db").execute("create table losses (loss)")
    """)
    if not plan().found["confined"]:
        pytest.skip("needs Landlock, of Linux 6.2 or later")
    assert database.read_bytes() == b""


def test_it_resumes_from_metadata_and_loads_data_in_workers(script, plan, tmp_path):
    nn = rushlight.nn
    model = nn.Sequential(nn.Linear(128, 256), nn.ReLU(), nn.Linear(256, 8))
    optimizer = rushlight.optim.Adam(model.parameters())
    model(rushlight.ones(128)).sum().backward()
    optimizer.step()
    saved = {"model": model.state_dict(), "optimizer": optimizer.state_dict(), "epoch": 7}
    rushlight.save(saved, path := tmp_path / "last.pt")
    weight = model[0].weight.detach().numpy().tobytes()
    path.write_bytes(path.read_bytes().replace(weight, bytes(len(weight))))
    with pytest.raises(RuntimeError, match="damaged"):  # so a plan that succeeds did not read it
        rushlight.load(path)
    script("""
        from torch.utils.data import DataLoader, TensorDataset
        if __name__ == "__main__":
            saved = torch.load("last.pt", map_location="cuda")
            model.load_state_dict(saved["model"])
            optimizer.load_state_dict(saved["optimizer"])
            print("epoch", saved["epoch"], "step", int(saved["optimizer"]["state"][0]["step"]))
            schedule = torch.optim.lr_scheduler.ReduceLROnPlateau(optimizer)
            compiled = torch.compile(step)
            for (batch,) in DataLoader(TensorDataset(torch.randn(20000, 128)), 16, num_workers=1):
                x = batch.cuda()
                schedule.step(compiled().detach())
    """)
    done = plan()
    assert "epoch 7 step 1" in done.out
    assert done.found["flops_per_step"] == 2 * 16 * (2 * 128 * 256 + 3 * 256 * 8)


def test_safetensors_are_read_from_the_header_and_never_written(script, plan, tmp_path):
    safetensors = pytest.importorskip("safetensors.numpy")
    arrays = {"ids": np.arange(3), "weight": np.ones((256, 128), np.float32)}
    safetensors.save_file(arrays, path := tmp_path / "model.safetensors")
    before = path.read_bytes()
    script("""
        from safetensors.torch import load_file, save_model
        saved = load_file("model.safetensors", device="cuda")
        assert saved["ids"].tolist() == [0, 1, 2] and saved["weight"][0, 0].item() == 0.5
        save_model(model, "model.safetensors")
        model.load_state_dict(load_file("model.safetensors"))
    """)
    plan()
    assert path.read_bytes() == before


def test_no_other_program_is_started(script, write, plan, tmp_path):
    mode = write("data", "").stat().st_mode
    script("""
        import os, platform, subprocess
        step()
        assert os.system("chmod 400 data; mkdir a") == 0
        assert subprocess.check_output("mkdir b; echo made", shell=True) == b""
        assert subprocess.Popen(["", "c"], -1, "mkdir", close_fds=False).wait() == 0
        assert os.popen("mkdir d").read() == ""
        os.spawnlp(os.P_WAIT, "mkdir", "mkdir", "e")
        for start in (os.posix_spawnp, os.execvpe):
            try:
                start("mkdir", ["mkdir", "f"], os.environ)
            except PermissionError as error:
                print(error)
        print("processor:", platform.processor())
    """)
    before = snapshot(tmp_path)
    done = plan()
    assert snapshot(tmp_path) == before and (tmp_path / "data").stat().st_mode == mode
    assert len(done.found["commands_skipped"]) == 4 and done.out.count("--allow-programs") == 2
    assert f"processor: {platform.processor()}\n" in done.out


def test_a_script_that_needs_a_programs_output_is_told_how_to_get_it(script, plan):
    script("""
        import subprocess
        assert int(subprocess.check_output(["echo", "7"])) == 7
        step()
    """)
    assert "such as `echo 7`. If it needs them, add --allow-programs" in plan(status=2).err
    assert plan("--allow-programs").found["commands_skipped"] == []
