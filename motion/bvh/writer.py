from handspring.motion.bvh_writer import write_bvh

__all__ = ["write_bvh"]
