def test_values_of_weights_are_placeholders_and_their_lines_are_listed(script, plan):
    script("""
        import math
        scaler = torch.amp.GradScaler()
        while True:
            with torch.autocast("cuda"):
                y = model(x)
            loss = y.float().square().mean()
            assert not torch.isnan(loss) and y.isfinite().all() and not (y != y).any()
            assert math.isfinite(loss.item()) and bool(loss < 1) == (loss.item() < 1)
            print(f"loss {loss:.2f}")
            scaler.scale(loss).backward()
            scaler.step(optimizer)
            scaler.update()
    """)
    done = plan()
    assert done.found["steps"] == 3
    assert "loss 0.50" in done.out
    assert [each["line"] for each in done.found["placeholders"]] == [19, 20, 21, 23]
    assert "train.py:21" in done.out


def test_masks_and_lengths_are_real_and_choices_are_spread_evenly(script, plan):
    script("""
        from torch.nn.utils.rnn import pack_padded_sequence
        lengths = torch.tensor([4, 3, 1])
        mask = (torch.arange(4) < lengths[:, None]).cuda()
        assert mask.sum().item() == 8
        y = model(x[:12]).view(3, 4, 8)
        assert y[mask].shape == (8, 8)
        assert pack_padded_sequence(y, lengths, True).batch_sizes.tolist() == [3, 2, 2, 1]
        experts = model(x).topk(2).indices
        assert [len(torch.where(experts == each)[0]) for each in range(8)] == [8] * 8
        assert model(x).argmax(1).bincount().tolist() == [4] * 8
        assert y[y > 0].shape == (96,)
        written = torch.zeros(4, device="cuda")
        view = written[:2]
        written += y[0, :, 0].detach()
        assert view[0].item() == 0.5
    """)
    done = plan()
    listed = [(each["line"], each["decides_a_shape"]) for each in done.found["placeholders"]]
    assert listed == [(21, True), (22, True), (23, True), (27, False)]
    assert "are estimates" in done.out


def test_a_loop_that_waits_for_a_value_fails_unless_values_are_real(script, plan):
    script("""
        size = model(x).abs().max().detach() + 1
        while size > 0.001:
            size = size / 2
        while True:
            step()
    """)
    err = plan(status=2).err
    assert "train.py:14" in err and "--real-values" in err
    found = plan("--real-values").found
    assert (found["steps"], found["placeholders"]) == (3, [])


def test_real_tensors_may_be_large_enough_for_generated_kernels(script, plan):
    script("""
        values, labels = torch.rand(600, 500), torch.randint(500, (600, 500))
        for _ in range(6):
            torch.full((600, 500), 2**60)  # what a new tensor's memory will then hold
            totals = torch.zeros(600, 500).scatter_add(1, labels, values)
        print("share", round((totals.sum() / values.sum()).item(), 3))
        step()
    """)
    assert "share 1.0" in plan().out
