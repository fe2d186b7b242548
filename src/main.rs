fn main() -> std::process::ExitCode {
    evarc::cli::main()
}
