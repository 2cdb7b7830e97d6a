import hypothesis

from dreamer.run.device import start_tensorflow

start_tensorflow()
hypothesis.settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=50, database=None)
hypothesis.settings.load_profile("seeded")
