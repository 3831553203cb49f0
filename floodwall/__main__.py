from floodwall.main import main

main(prog_name="floodwall")
