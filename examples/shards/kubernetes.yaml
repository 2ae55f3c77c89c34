# For Kubernetes 1.33 or newer. The image needs subagent, Pi, tmux, git, tini and your project's tools.
# The secret `night` holds your model's key and REPOSITORY, a URL that can be pushed to.
# The claim `shards` must be ReadWriteMany.
apiVersion: batch/v1
kind: Job
metadata:
  name: night
spec:
  completionMode: Indexed
  completions: 4
  parallelism: 4
  backoffLimitPerIndex: 2          # a shard that keeps failing does not end the others
  podReplacementPolicy: Failed     # the old pod ends before the new one takes its folder
  template:
    spec:
      restartPolicy: Never
      volumes:
        - name: shards
          persistentVolumeClaim: {claimName: shards}
      containers:
        - name: shard
          image: your-image
          envFrom:
            - secretRef: {name: night}
          volumeMounts:
            - {name: shards, mountPath: /shards}
          command: [tini, -g, --, bash, -euc]    # tini passes SIGTERM on to `batch`
          args:
            - |
              shard=$((JOB_COMPLETION_INDEX + 1))    # Kubernetes counts from 0, and --shard from 1
              folder=/shards/night/$shard
              if [ ! -d "$folder/clone" ]; then
                  rm -rf "$folder/partial"
                  git clone --branch night "$REPOSITORY" "$folder/partial"
                  mv "$folder/partial" "$folder/clone"
              fi
              cd "$folder/clone"
              exec bash shard.sh "$shard" 4 "$folder/state"
