import json
import os


def run_doctor(cli, *arguments, **options):
    results = json.loads(cli("doctor", "--json", *arguments, **options).stdout)
    return {result["name"]: result for result in results}


def test_an_empty_model_cache_and_a_working_endpoint(cli, endpoint, tmp_path):
    env = {"HF_HOME": str(tmp_path), "HF_HUB_CACHE": str(tmp_path), "CUDA_VISIBLE_DEVICES": ""}
    results = run_doctor(cli, "--endpoint", endpoint.url, env=env)
    assert results["Endpoint"]["status"] == results["torch"]["status"] == "ok"
    assert results["GPU"]["status"] == "absent"
    assert "Not cached: facebook/dinov2-small" in results["small models"]["detail"]
    assert not list(tmp_path.rglob("*.safetensors"))


def test_a_gpu_that_torch_cannot_use_fails(cli, four_gpus):
    env = {"PATH": f"{four_gpus}{os.pathsep}{os.environ['PATH']}", "CUDA_VISIBLE_DEVICES": "GPU-3"}
    results = run_doctor(cli, env=env, status=1)
    assert results["GPU"]["status"] == "failed"
    assert "cannot use the GPU" in results["GPU"]["detail"]
