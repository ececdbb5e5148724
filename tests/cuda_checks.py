"""The CUDA stand-in by itself. It changes torch for good, so all checks share this one process.

`test_cuda_stand_in.py` runs this script. To try another torch, run it with that interpreter:

    PYTHONPATH=src OTHER/bin/python tests/cuda_checks.py --torch-only

That option leaves out the checks that need other packages, or the pinned version.
"""

import contextlib
import importlib
import io
import json
import pickle
import sys
import tempfile
import threading
import traceback
import types
import warnings

import op_calls
import torch
import torch.distributed as dist
import torch.nn.functional as F
from torch import nn
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils.checkpoint import checkpoint

from ampfix.analysis.library import ops
from ampfix.verify.probe.cuda import gpu_code, standin

HALF = (torch.float16, torch.bfloat16)


@contextlib.contextmanager
def raises(words):
    try:
        yield
    except Exception as error:
        assert words in str(error), error
    else:
        raise AssertionError(f"nothing raised {words!r}")


def ones(*shape, dtype=torch.float32):
    return torch.ones(*shape, dtype=dtype, device="cuda")


class Watching(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.calls = []

    def __torch_dispatch__(self, op, _types, args=(), kwargs=None):
        result = op(*args, **kwargs or {})
        self.calls.append((op.overloadpacket.__name__, getattr(result, "dtype", None)))
        return result


def check_asking_leaves_the_cpus_rules():
    assert torch.cuda.is_available() and torch.cuda.is_bf16_supported()
    torch.cuda.manual_seed_all(0)
    x = torch.ones(2, 2)
    with torch.autocast("cpu"):
        assert (x @ x).softmax(0).dtype == torch.bfloat16
    assert x.device.type == "cpu" and not x.is_cuda


def check_a_dispatch_mode_sees_half_operators_and_no_others():
    # This is also the first use of the GPU, inside a mode and a region that are open already.
    with Watching() as mode, torch.autocast("cuda"):
        x = ones(2, 2)
        (x @ x).exp()
    casts = [("_to_copy", torch.float16)] * 2
    wide = [("_to_copy", torch.float32), ("exp", torch.float32)]
    assert mode.calls == [("ones", torch.float32), *casts, ("mm", torch.float16), *wide], mode.calls


def _cast(value, dtype, only=None):
    if isinstance(value, (list, tuple)):
        return type(value)(_cast(part, dtype, only) for part in value)
    is_float = torch.is_tensor(value) and value.is_floating_point()
    return value.to(dtype) if is_float and only in (None, value.dtype) else value


def check_torchs_own_autocast_lists():
    # The lists need two names from a module that needs torch's test tools.
    tools = "torch.testing._internal.common_utils"
    sys.modules[tools] = types.SimpleNamespace(TEST_WITH_ROCM=False, TestCase=object)
    lists = importlib.import_module("torch.testing._internal.autocast_test_lists")
    del sys.modules[tools]
    lists = lists.AutocastTestLists(torch.device("cuda"))
    owners = {
        "torch": torch,
        "nn": torch._C._nn,
        "linalg": torch._C._linalg,
        "methods": torch.Tensor,
    }
    count = 0
    for half in HALF:
        for group, entries in vars(lists).items():
            owner, _, kind = group.partition("_")
            for name, args, *more in entries if owner in owners else ():
                if "cudnn" in name:
                    continue
                if name == "einsum":  # torch skips this entry, which is malformed.
                    args = ("ij,jk", *more[0])
                args = _cast(args, half, only=torch.float16)
                function = getattr(owners[owner], name)
                kwargs = more[0] if more and isinstance(more[0], dict) else {}
                wanted = half if kind == "fp16" else torch.float32
                if kind == "expect_builtin_promote":
                    wanted = more[-1]
                with torch.autocast("cuda", half):
                    got = function(*args, **kwargs)
                control = function(
                    *_cast(args, half if kind == "fp16" else torch.float32), **kwargs
                )
                if isinstance(got, tuple):
                    got, control = got[0], control[0]
                if torch.is_tensor(got):
                    assert got.dtype == wanted, (group, name, got.dtype)
                    assert torch.equal(got.nan_to_num(), control.nan_to_num()), (group, name)
                else:
                    assert got == control, (group, name)
                count += 1
    print(f"{count // 2} entries of torch's lists agree, in each half dtype")
    assert count >= 2 * 115
    for name, args, owner in lists.banned:
        with torch.autocast("cuda"), raises("unsafe to autocast"):
            getattr(owner, name)(*args)


def check_products_are_rounded_once():
    torch.manual_seed(0)
    products = {
        F.linear: [(8, 300), (5, 300), (5,)],
        torch.matmul: [(2, 8, 300), (2, 300, 5)],
        F.conv2d: [(2, 16, 6, 6), (4, 16, 3, 3), (4,)],
        F.scaled_dot_product_attention: [(1, 2, 40, 16)] * 3,
    }
    for half in HALF:
        for function, shapes in products.items():
            narrow = [torch.randn(shape).to(half).requires_grad_() for shape in shapes]
            wide = [x.detach().float().requires_grad_() for x in narrow]
            got, wanted = function(*narrow), function(*wide)
            assert torch.equal(got, wanted.to(half)), function
            got.sum().backward(), wanted.sum().backward()
            for ours, exact in zip(narrow, wide):  # noqa: B905
                assert ours.grad.dtype == half
                assert (ours.grad - exact.grad).norm() < 0.02 * exact.grad.norm(), function
    large = ones(2, 2, dtype=torch.float16) * 300
    assert (large @ large).isinf().all()
    with raises("dtype"):
        large @ large.float()


def check_regions_for_the_cpu_have_no_effect():
    x = ones(2, 2)
    with torch.autocast("cpu"):
        assert (x @ x).dtype == torch.float32
    with torch.autocast("cuda"):
        with torch.autocast("cpu", enabled=False):
            assert (x @ x).dtype == torch.float16
        with torch.autocast(x.device.type, enabled=False):
            assert (x @ x).dtype == torch.float32
        assert (x @ x).dtype == torch.float16
    assert (x @ x).dtype == torch.float32


def check_tensors_say_that_they_are_on_the_gpu():
    layer = nn.Linear(2, 2).cuda()
    y = layer(ones(2))
    assert y.is_cuda and y.device == layer.weight.device == torch.device("cuda:0")
    assert y.get_device() == 0 and y.half().type() == "torch.cuda.HalfTensor"
    assert torch.ones(1, device="meta").device.type == "meta"


def check_what_is_fetched_from_the_gpu_is_a_copy():
    layer = nn.Linear(2, 2).cuda()
    weight = layer.weight
    best = weight.detach().cpu()
    nn.init.zeros_(weight)
    assert best.all() and layer.cpu().weight is weight


def check_ways_to_name_the_gpu():
    x, gpu = torch.ones(2), torch.device("cuda:0")
    generator = torch.Generator(device="cuda").manual_seed(0)
    made = [
        *(x.cuda(), x.cuda(0, non_blocking=True), x.to("cuda:0"), x.to(0), x.to(device=gpu)),
        *(x.to(torch.device(0)), torch.ones_like(x, device=0, pin_memory=True)),
        *(x.to(gpu, torch.float32), x.type("torch.cuda.FloatTensor"), x.pin_memory()),
        *(x.type(torch.cuda.FloatTensor), torch.cuda.FloatTensor([1, 1])),
        *(torch.ones(2, device=0), torch.ones(2, pin_memory=True), x.new_ones(2, device=gpu)),
        *(torch.ones_like(x, device=gpu), torch.full_like(x, 1, device="cuda")),
        *(torch.tensor([1.0, 1.0], device=gpu), torch.as_tensor(x, device=gpu)),
        torch.randint(1, 2, (2,), device=gpu, generator=generator).float(),
        torch.normal(1.0, 0.0, (2,), device=gpu),
        torch.sparse_coo_tensor([[0, 1]], [1.0, 1.0], device=gpu).to_dense(),
    ]
    with torch.device("cuda"):
        made += [torch.tensor([1.0, 1.0]), torch.ones(2)]
    for number, tensor in enumerate(made):
        assert torch.equal(tensor, x), number
    assert isinstance(generator, torch.Generator) and isinstance(x, torch.cuda.FloatTensor)
    assert nn.Linear(2, 2, device=gpu).to(0).to("cuda", torch.float16).weight.dtype == HALF[0]


def check_replaced_functions_still_behave_as_torchs():
    with torch.device("meta"):
        assert torch.tensor([1.0]).is_meta and torch.zeros(1).is_meta
    assert pickle.loads(pickle.dumps(torch.zeros)) is torch.zeros
    assert {torch._C._VariableFunctions.zeros_like: "handler"}[torch.zeros_like]
    assert pickle.loads(pickle.dumps(torch.device(0))) == torch.device("cuda:0")
    assert nn.LazyLinear(2).cuda().to(0)(ones(3)).shape == (2,)
    assert type("Holder", (), {"make": torch.zeros})().make(3).shape == (3,)

    @torch.jit.script
    def scripted(device: torch.device):
        return torch.zeros(2, device=device) + torch.tensor([1.0, 2.0]).to(torch.device("cpu"))

    assert scripted(torch.device("cuda")).tolist() == [1, 2]


def check_gpu_checkpoints_load():
    saved = io.BytesIO()
    with contextlib.ExitStack() as stack:
        registry = torch.serialization._package_registry
        registry.insert(0, (-1, lambda _: "cuda:3", lambda *_: None))
        stack.callback(registry.pop, 0)
        torch.save(torch.arange(3), saved)
    assert b"cuda:3" in saved.getvalue()
    for place in (None, "cuda", torch.device("cuda:0"), lambda storage, _: storage.cuda(0)):
        loaded = torch.load(io.BytesIO(saved.getvalue()), place, weights_only=True)
        assert loaded.tolist() == [0, 1, 2]


def check_a_training_loop_written_for_a_gpu():
    torch.manual_seed(0)
    rows = torch.randn(64, 3, 4)
    data = torch.utils.data.TensorDataset(rows, rows[:, -1, :2])
    model = nn.DataParallel(nn.Linear(4, 2), device_ids=[0, 1]).cuda()
    optimizer = torch.optim.AdamW(model.parameters(), 0.1, fused=True)
    scaler, losses = torch.cuda.amp.GradScaler(), []
    start, end = torch.cuda.Event(enable_timing=True), torch.cuda.Event(enable_timing=True)
    start.record()
    for x, y in torch.utils.data.DataLoader(data, 2, pin_memory=True):
        with torch.cuda.stream(torch.cuda.Stream()), torch.cuda.amp.autocast():
            out = model(x[:, -1].cuda(non_blocking=True))
            losses.append(F.mse_loss(out, y.cuda()))
        optimizer.zero_grad()
        scaler.scale(losses[-1]).backward()
        scaler.step(optimizer)
        scaler.update()
    end.record()
    torch.cuda.synchronize()
    assert start.elapsed_time(end) >= 0 and torch.cuda.max_memory_allocated() == 0
    assert out.dtype == torch.float16 and 1 < scaler.get_scale() < 65536
    assert sum(losses[-8:]) < sum(losses[:8]) / 4


def check_recurrent_layers_run_in_float16():
    for kind in (nn.LSTM, nn.GRU, nn.RNN):
        layer = kind(4, 4).cuda()
        layer.flatten_parameters()
        packed = nn.utils.rnn.pack_padded_sequence(ones(3, 2, 4), [3, 2])
        with torch.autocast("cuda", torch.bfloat16):
            outputs = layer(ones(3, 2, 4))[0], layer(packed)[0].data
        assert {y.dtype for y in outputs} == {torch.float16}
        outputs[0].sum().backward()
        assert layer.weight_hh_l0.grad.dtype == torch.float32


def check_half_ffts():
    for context in (contextlib.nullcontext, torch.inference_mode, torch.cuda.amp.autocast):
        with context():
            spectrum = torch.fft.rfft(ones(64, dtype=torch.float16))
            assert spectrum.dtype == torch.complex32
            assert torch.fft.irfft(spectrum).tolist() == [1] * 64
            with raises("powers of two"):
                torch.fft.fft2(ones(64, 100, dtype=torch.float16))
            assert torch.fft.rfft(ones(100)).dtype == torch.complex64
    x = ones(8).requires_grad_()
    torch.fft.rfft(x).real.sum().backward()
    assert x.grad[0] == 5


def check_half_kernels_of_one_device():
    for half in HALF:
        x = torch.rand(1, 1, 4, 4, 4).to("cuda", half).requires_grad_()
        for function in (torch.angle, torch.histc, lambda y: torch.igamma(y, y)):
            with raises('_cuda" not implemented for'):
                function(x)
            assert function(x.float()).dtype == torch.float32
        assert torch.igamma(x, x.float()).dtype == torch.float32
        y = F.avg_pool3d(F.pad(x, (1, 1) * 3, "reflect"), 2)
        y.sum().backward()
        assert y.dtype == x.grad.dtype == half
        with raises("not implemented for"):
            torch.linalg.svdvals(x)


def check_half_sparse_products():
    dense = torch.eye(3, device="cuda")
    for product in (torch.sparse.mm, torch.spmm, torch.matmul):
        assert torch.equal(product(dense.to_sparse(), dense), dense)
        for mode in (contextlib.nullcontext, Watching):
            with mode(), torch.autocast("cuda"):
                with raises("addmm_sparse_cuda"):
                    product(dense.to_sparse(), dense)
                assert torch.equal(product(dense.to_sparse_csr(), dense), dense.half())


def check_the_rules_records_agree():
    """A record's FFT is one of any size, so the samples have a size that cuFFT lacks in half."""
    names, wrong, count = {"torch": torch}, [], 0
    exec(op_calls.SAMPLE, names)

    def runs(op, dtype):
        text = op_calls.call_text(op, dtype)
        try:
            eval(text.replace("(4, 4)", "(6, 6)") if ".fft." in op.name else text, names)
        except Exception:
            return False
        return True

    for op in (ops.parse(home, line) for home, line in ops.lines() if home.startswith("torch")):
        if op_calls.first_operand(op) and "weights" not in op.traits and runs(op, "float32"):
            count += 1
            refused = {dtype for dtype in ("float16", "bfloat16") if not runs(op, dtype)}
            if refused != op.refused_halves("cuda"):
                wrong.append((op.name, refused))
    assert count > 600 and not wrong, (count, wrong)


def check_autocast_reaches_recomputation_custom_functions_and_threads():
    seen = []

    class Wide(torch.autograd.Function):
        @staticmethod
        @torch.amp.custom_fwd(device_type="cuda", cast_inputs=torch.float32)
        def forward(_context, x):
            return x @ x

    def square(x):
        seen.append((x @ x).dtype)
        return (x @ x).relu()

    def in_thread():
        with torch.autocast("cuda", torch.bfloat16):
            square(ones(2, 2))

    for is_reentrant in (False, True):
        with torch.autocast("cuda", torch.bfloat16):
            y = checkpoint(square, ones(2, 2).requires_grad_(), use_reentrant=is_reentrant)
            assert Wide.apply(y).dtype == torch.float32
        y.sum().backward()
    thread = threading.Thread(target=in_thread)
    thread.start(), thread.join()
    assert seen == [torch.bfloat16] * 5, seen


def check_attention_with_only_fused_kernels():
    q = ones(1, 2, 4, 8)
    with torch.autocast("cuda"), sdpa_kernel(SDPBackend.EFFICIENT_ATTENTION):
        assert F.scaled_dot_product_attention(q, q, q, dropout_p=0.1).dtype == torch.float16


def check_code_for_a_real_gpu_is_refused():
    extensions = importlib.import_module("torch.utils.cpp_extension")
    with raises("the CUDA extension fused needs a real GPU"):
        extensions.load("fused", ["fused.cpp", "kernel.cu"], build_directory=tempfile.gettempdir())
    with raises("a CUDA graph needs a real GPU"):
        torch.cuda.CUDAGraph()
    assert gpu_code.cause_of(RuntimeError("input must be a CUDA tensor"))
    assert gpu_code.cause_of(ModuleNotFoundError(name="pointnet2_cuda"))
    assert not gpu_code.cause_of(ModuleNotFoundError(name="yaml"))
    assert not gpu_code.cause_of(RuntimeError("\"histc_cuda\" not implemented for 'Half'"))


def _rank(rank, store):
    torch.cuda.set_device(rank)
    gpu = torch.device("cuda", rank)
    dist.init_process_group("nccl", f"file://{store}", world_size=2, rank=rank, device_id=gpu)
    model = nn.Sequential(nn.Linear(2, 2), nn.SyncBatchNorm(2), nn.Linear(2, 1)).to(rank)
    model = nn.parallel.DistributedDataParallel(model, device_ids=[rank], output_device=rank)
    with torch.autocast("cuda"):
        y = model(torch.randn(4, 2, device=rank) + rank)
    (y * (rank + 1)).sum().backward()
    mean = torch.tensor(float(rank), device=gpu)
    dist.all_reduce(mean, dist.ReduceOp.AVG)
    assert mean == 0.5
    dist.barrier(device_ids=[rank])
    assert y.dtype == torch.float16 and model.module[2].bias.grad == (4 + 8) / 2


def check_two_ranks_that_ask_for_nccl():
    with tempfile.TemporaryDirectory() as folder:
        torch.multiprocessing.start_processes(_rank, (f"{folder}/store",), 2, start_method="fork")


def check_trainers_in_both_precisions():
    import accelerate
    import lightning
    import transformers

    seen = []
    rows = [{"input_ids": ids, "labels": ids} for ids in torch.randint(16, (4, 8))]
    config = transformers.GPT2Config(vocab_size=16, n_embd=8, n_layer=1, n_head=2)

    def network():
        made = transformers.AutoModelForCausalLM.from_pretrained(folder)
        assert not hasattr(made, "hf_device_map")
        for layer in (made.transformer.ln_f, made.lm_head):
            layer.register_forward_hook(lambda _layer, _inputs, y: seen.append(y.dtype))
        return made

    class Lit(lightning.LightningModule):
        def training_step(self, batch):
            return self.network(**batch).loss

        def configure_optimizers(self):
            return torch.optim.AdamW(self.parameters())

    def with_lightning(word):
        lit, loader = Lit(), torch.utils.data.DataLoader(rows, 2, pin_memory=True)
        lit.network, precision = network(), word.removeprefix("fp") + "-mixed"
        trainer = lightning.Trainer(precision=precision, max_steps=2, barebones=True)
        trainer.fit(lit, loader)
        assert lightning.Trainer(accelerator="gpu", devices=2).num_devices == 2
        return trainer.precision_plugin.scaler

    def with_accelerate(word):
        accelerator = accelerate.Accelerator(mixed_precision=word)
        model, loader = accelerator.prepare(network(), torch.utils.data.DataLoader(rows, 2))
        for batch in loader:
            accelerator.backward(model(**batch).loss)
        return accelerator.scaler

    def with_the_trainer(word):
        options = {word: True, "tf32": True, "max_steps": 2, "report_to": [], "disable_tqdm": True}
        arguments = transformers.TrainingArguments(folder, **options)
        trainer = transformers.Trainer(network(), arguments, train_dataset=rows)
        trainer.train()
        return trainer.accelerator.scaler

    with tempfile.TemporaryDirectory() as folder:
        transformers.GPT2LMHeadModel(config).save_pretrained(folder)
        for train in (with_lightning, with_accelerate, with_the_trainer):
            for word, half in (("fp16", torch.float16), ("bf16", torch.bfloat16)):
                accelerate.state.AcceleratorState._reset_state(reset_partial_state=True)
                seen.clear()
                scaler = train(word)
                assert seen == [torch.float32, half] * 2, (train, word, seen)
                assert bool(scaler and scaler.get_scale() > 1) == (word == "fp16"), (train, word)


def check_weights_are_cast_once_in_a_region():
    layer = nn.Linear(2, 2, bias=False).cuda()
    x = ones(2, 2, dtype=torch.float16)
    for is_cached, casts in ((True, 1), (True, 1), (False, 2)):
        with Watching() as mode, torch.autocast("cuda", cache_enabled=is_cached):
            layer(layer(x))
        assert mode.calls.count(("_to_copy", torch.float16)) == casts


def main(options):
    """The last line of output has each check's traceback, or null."""
    warnings.simplefilter("ignore")
    standin.install()
    results = {}
    pinned = ("check_the_rules_records_agree", "check_trainers_in_both_precisions")
    left_out = pinned if "--torch-only" in options else ()
    for name in [name for name in globals() if name.startswith("check_") and name not in left_out]:
        try:
            results[name] = globals()[name]()
        except Exception:
            results[name] = traceback.format_exc()
            print(results[name], file=sys.stderr)
    print(json.dumps(results))
    return any(results.values())


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
