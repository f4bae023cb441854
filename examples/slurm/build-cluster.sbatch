#!/bin/bash
# A build on several machines, with a Dask worker on each. Arguments go to `labelengine build`:
#
#   sbatch --nodes=8 build-cluster.sbatch --until propose
#
# Dask runs any code that it is sent. On a network that you share, give it TLS certificates.
#SBATCH --job-name=labelengine-build
#SBATCH --nodes=4
#SBATCH --ntasks-per-node=1
#SBATCH --cpus-per-task=32
#SBATCH --gpus-per-node=4
#SBATCH --mem=128G
#SBATCH --time=24:00:00
#SBATCH --requeue
#SBATCH --no-kill
set -euo pipefail

source "${VENV:-.venv}/bin/activate"
scheduler=$PWD/scheduler-$SLURM_JOB_ID.json
rm -f "$scheduler"  # a requeued job keeps its id
trap 'kill $(jobs -p); rm -f "$scheduler"' EXIT
common=(--no-dashboard --dashboard-address 127.0.0.1:0 --scheduler-file "$scheduler")

dask scheduler "${common[@]}" --host "$SLURMD_NODENAME" --port 0 &
until [[ -s $scheduler ]]; do
    kill -0 $!
    sleep 1
done

# A machine that fails does not end the job: its jobs go to the others.
srun --cpus-per-task "$SLURM_CPUS_PER_TASK" --no-kill --kill-on-bad-exit=0 \
    dask worker "${common[@]}" --no-nanny \
    --nthreads "$SLURM_CPUS_PER_TASK" --resources "GPU=${SLURM_GPUS_ON_NODE:-0}" &

labelengine build "${TARGET:-uavde}" --out "${CORPUS:-corpus}" --scheduler "$scheduler" "$@"
