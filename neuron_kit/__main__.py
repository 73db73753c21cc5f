from neuron_kit.cli.main import main

main()
