from zeroeggs_jax.cli import main

main()
