- id: warpwise
  name: warpwise audit
  description: Keep new uncoalesced accesses and bank conflicts out of GPU kernels.
  entry: warpwise audit --skip-unrelated
  args: [--fail-on=warning]
  language: python
  files: '\.(cu|cuh|cl|py|h|hh|hpp|hxx|inl|c|cc|cpp|cxx)$'
  # The command spreads the files over the processors itself.
  require_serial: true
