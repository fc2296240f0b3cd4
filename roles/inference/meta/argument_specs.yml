---
argument_specs:
  main:
    short_description: Plan, tune and serve the models
    options:
      inference_tune_minutes:
        description: The time for trying plans, loading included. With 0, nothing is measured and estimates decide.
        type: float
        default: 5
      inference_interrupt:
        description: Consent to measurements that pause a model that is being served.
        type: bool
        default: false
      inference_retune:
        description: Measure again, although nothing has changed. Meant for one run, as `up --retune` sets it.
        type: bool
        default: false
      inference_contacts_dir:
        description: Where the control machine caches connection settings. Empty means .llamaherd in the cluster folder.
        type: str
        default: ""
      inference_batch_input:
        description: With inference_mode mpi, the file of prompts on the control machine.
        type: path
        default: ""
      inference_batch_output:
        description: The file on the control machine that gets the job's answers.
        type: path
        default: ""
      inference_batch_model:
        description: The job's model, as a name in llamaherd_models or a source. Empty means the first listed.
        type: str
        default: ""
      inference_batch_context:
        description: Tokens per request in a job. With 0, the model's entry decides.
        type: int
        default: 0
      inference_batch_max_tokens:
        description: The longest answer to a prompt that sets no limit. With 0, the context is the limit.
        type: int
        default: 0
      inference_batch_window:
        description: The hours in which a job works, such as 23:00-06:00, by the controller's clock. Empty means all.
        type: str
        default: ""
      inference_batch_wait:
        description: Wait for the job and write the output. Otherwise a later run does that.
        type: bool
        default: true
      # Ansible refuses a parameter that is not listed.
      llamaherd_data_dir: &shared {type: raw, description: See the role cluster.}
      llamaherd_store_dir: *shared
      inference_runtime: *shared
      llamaherd_models: *shared
      llamaherd_reserve_gib: *shared
      inference_mode: *shared
